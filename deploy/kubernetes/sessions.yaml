# Whoever can create a pod can read its namespace's Secrets, so the sessions have one with nothing else in it.
apiVersion: v1
kind: Namespace
metadata:
  name: mcpsidecar-sessions
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: no-network
  namespace: mcpsidecar-sessions
spec:
  podSelector: {}
  policyTypes: [Ingress, Egress]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mcpsidecar
  namespace: mcpsidecar-sessions
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, delete, get, list, watch]
  # kubectl asks with GET for a WebSocket, and with POST for SPDY.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mcpsidecar
  namespace: mcpsidecar-sessions
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: mcpsidecar
subjects:
  - kind: ServiceAccount
    name: mcpsidecar
    namespace: mcpsidecar
