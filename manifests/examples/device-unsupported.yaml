# Admitted with a warning: a device never runs a probe.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: logger
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: logger}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: logger
spec:
  replicas: 2
  selector:
    matchLabels: {app: logger}
  template:
    metadata:
      labels:
        app: logger
    spec:
      nodeSelector:
        provider: cisco-apphosting
      containers:
        - name: main
          image: flash:logger.tar
          livenessProbe:
            tcpSocket: {port: 8080}
