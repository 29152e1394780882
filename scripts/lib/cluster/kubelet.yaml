apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://@HOME@/containerd.sock
volumePluginDir: "@HOME@/plugins"
authentication: { anonymous: { enabled: true }, webhook: { enabled: false } }
authorization: { mode: AlwaysAllow }
clusterDNS: [10.200.0.1]
clusterDomain: cluster.local
resolvConf: ""
cgroupsPerQOS: false
enforceNodeAllocatable: []
failCgroupV1: false
failSwapOn: false
featureGates: { KubeletInUserNamespace: true }
# Nothing here can be pulled again.
imageGCHighThresholdPercent: 100
evictionHard: { memory.available: 100Mi }
