apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - sessions.yaml
  - server.yaml
# Put your registry's name and the tag here.
images:
  - name: mcpsidecar-serve
    newName: mcpsidecar-serve
    newTag: local
# The sessions' supervisor has to be the server's own build.
replacements:
  - source:
      kind: Deployment
      fieldPath: spec.template.spec.containers.0.image
    targets:
      - select:
          kind: Deployment
        fieldPaths:
          - spec.template.spec.containers.0.env.[name=KUBERNETES_SUPERVISOR_IMAGE].value
