# Refused: it claims to be drain-safe, but its budget lets no Pod be evicted, ever.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: gateway
spec:
  maxUnavailable: 0
  selector:
    matchLabels: {app: gateway}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: gateway
spec:
  replicas: 2
  selector:
    matchLabels: {app: gateway}
  template:
    metadata:
      labels:
        app: gateway
        operations.cisco.vk/drain-safe: "true"
    spec:
      nodeSelector:
        provider: cisco-apphosting
      containers:
        - name: main
          image: flash:gateway.tar
