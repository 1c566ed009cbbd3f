# Admitted with a warning: zone west-b has one device, so its Pod cannot be moved.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: west-b-probe
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: west-b-probe}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: west-b-probe
spec:
  replicas: 1
  selector:
    matchLabels: {app: west-b-probe}
  template:
    metadata:
      labels:
        app: west-b-probe
        operations.cisco.vk/drain-safe: "true"
    spec:
      nodeSelector:
        provider: cisco-apphosting
        topology.kubernetes.io/zone: west-b
      containers:
        - name: main
          image: flash:west-b-probe.tar
