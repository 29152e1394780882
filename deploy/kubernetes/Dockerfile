# The server, and the supervisor that each session's pod takes from it. From the repository's root:
#   docker build -f deploy/kubernetes/Dockerfile -t REGISTRY/mcpsidecar-serve:TAG .
ARG BASE=debian:bookworm-slim
# Within one minor version of your cluster.
ARG KUBECTL=registry.k8s.io/kubectl:v1.34.3
FROM ${KUBECTL} AS client

FROM ${BASE} AS build
# With any value, the build/mcpsidecar that scripts/build has made is taken as it is.
ARG PREBUILT=
ARG HTTPLIB_URL=
COPY . /source
RUN if [ -z "$PREBUILT" ]; then rm -rf /source/build && /source/scripts/build; fi

FROM ${BASE}
COPY --from=client /bin/kubectl /usr/local/bin/kubectl
COPY --from=build /source/build/mcpsidecar /usr/local/bin/mcpsidecar
USER 10001
ENTRYPOINT ["mcpsidecar", "serve", "--engine=kubernetes"]
