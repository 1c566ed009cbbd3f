# Admitted with a warning: no device has this much memory.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: analyser
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: analyser}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: analyser
spec:
  replicas: 2
  selector:
    matchLabels: {app: analyser}
  template:
    metadata:
      labels:
        app: analyser
    spec:
      nodeSelector:
        provider: cisco-apphosting
      containers:
        - name: main
          image: flash:analyser.tar
          resources:
            requests: {memory: 4Gi}
