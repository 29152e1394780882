# The server, and the supervisor that each session's pod takes from it. Run scripts/build, and then from the repository's root:
#   docker build -f deploy/kubernetes/Dockerfile -t REGISTRY/mcpsidecar-serve:TAG .
ARG BASE=debian:bookworm-slim
# Within one minor version of your cluster.
ARG KUBECTL=registry.k8s.io/kubectl:v1.34.3
FROM ${KUBECTL} AS client

FROM ${BASE}
COPY --from=client /bin/kubectl /usr/local/bin/kubectl
COPY build/mcpsidecar /usr/local/bin/mcpsidecar
USER 10001
ENTRYPOINT ["mcpsidecar", "serve", "--engine=kubernetes"]
