apiVersion: v1
kind: Namespace
metadata:
  name: mcpsidecar
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mcpsidecar
  namespace: mcpsidecar
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mcpsidecar
  namespace: mcpsidecar
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: mcpsidecar
  template:
    metadata:
      labels:
        app.kubernetes.io/name: mcpsidecar
    spec:
      serviceAccountName: mcpsidecar
      enableServiceLinks: false
      terminationGracePeriodSeconds: 60
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: server
          image: mcpsidecar-serve
          # MCP_AUTH_TOKEN, and any other setting.
          envFrom:
            - secretRef:
                name: mcpsidecar
          env:
            - { name: MCP_HOST, value: 0.0.0.0 }
            - { name: MCP_PEERS, value: "mcpsidecar-peers:8080" }
            - { name: KUBERNETES_NAMESPACE, value: mcpsidecar-sessions }
            - { name: KUBERNETES_SUPERVISOR_IMAGE, value: set-by-kustomize }
            - { name: HOME, value: /state }
            - { name: TMPDIR, value: /state }
          ports:
            - containerPort: 8080
          # Not /health: a replica that can't reach the API server can still say so.
          readinessProbe:
            httpGet: { path: /replica, port: 8080 }
            periodSeconds: 2
          resources:
            requests: { cpu: 100m, memory: 256Mi }
            limits: { memory: 2Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - { name: state, mountPath: /state }
      volumes:
        # The audit log, its key and the snapshots. They go with the pod, unless you put a lasting volume here.
        - name: state
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: mcpsidecar
  namespace: mcpsidecar
spec:
  selector:
    app.kubernetes.io/name: mcpsidecar
  ports:
    - port: 8080
---
# Its name resolves to every replica.
apiVersion: v1
kind: Service
metadata:
  name: mcpsidecar-peers
  namespace: mcpsidecar
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: mcpsidecar
  ports:
    - port: 8080
