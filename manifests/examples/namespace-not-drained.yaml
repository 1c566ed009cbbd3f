# Admitted with a warning: CVK's administrator allows drains, and not in this namespace.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kiosk
  namespace: lobby
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: kiosk}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: kiosk
  namespace: lobby
spec:
  replicas: 2
  selector:
    matchLabels: {app: kiosk}
  template:
    metadata:
      labels:
        app: kiosk
    spec:
      nodeSelector:
        provider: cisco-apphosting
      containers:
        - name: main
          image: flash:kiosk.tar
