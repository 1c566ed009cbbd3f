# Admitted with a warning: both of its two Pods must stay, so neither can be moved.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: meter
spec:
  minAvailable: 2
  selector:
    matchLabels: {app: meter}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: meter
spec:
  replicas: 2
  selector:
    matchLabels: {app: meter}
  template:
    metadata:
      labels:
        app: meter
    spec:
      nodeSelector:
        provider: cisco-apphosting
      containers:
        - name: main
          image: flash:meter.tar
