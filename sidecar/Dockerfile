# The sidecar needs no file but the static binary. Its configuration and CA bundle arrive over the link.
FROM scratch
COPY binary/ /.mcpsidecar/
LABEL mcpsidecar.image=mcpsidecar-sidecar
ENTRYPOINT ["/.mcpsidecar/mcpsidecar"]
CMD ["sidecar"]
