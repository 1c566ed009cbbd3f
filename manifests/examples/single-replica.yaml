# Admitted with a warning, once: with the injected label, a drain evicts its only Pod.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: clock
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: clock}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: clock
spec:
  replicas: 1
  selector:
    matchLabels: {app: clock}
  template:
    metadata:
      labels:
        app: clock
    spec:
      nodeSelector:
        provider: cisco-apphosting
      containers:
        - name: main
          image: flash:clock.tar
