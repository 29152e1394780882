# `mcpsidecar serve` as a container. From the repository's root:
#   docker build -f deploy/Dockerfile -t mcpsidecar-serve .
ARG BASE=debian:bookworm-slim
ARG DOCKER_CLIENT=docker:28-cli
FROM ${DOCKER_CLIENT} AS client

FROM ${BASE} AS build
# With any value, the build/mcpsidecar that scripts/build has made is taken as it is.
ARG PREBUILT=
ARG HTTPLIB_URL=
COPY . /source
RUN if [ -z "$PREBUILT" ]; then rm -rf /source/build && /source/scripts/build; fi

FROM ${BASE}
# Sessions and image builds trust what the server trusts.
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates && rm -rf /var/lib/apt/lists/*
COPY --from=client /usr/local/bin/docker /usr/local/bin/docker
COPY --from=build /source/build/mcpsidecar /usr/local/bin/mcpsidecar
ENV MCP_HOST=0.0.0.0 XDG_STATE_HOME=/state
# The audit logs, the snapshots, and what lets the next start sweep after a crash.
VOLUME /state
EXPOSE 8080
ENTRYPOINT ["mcpsidecar", "serve"]
