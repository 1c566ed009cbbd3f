# Admitted with a warning: Kubernetes evicts no Pod that has two budgets.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: relay
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: relay}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: relay-old
spec:
  minAvailable: 1
  selector:
    matchLabels: {app: relay}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: relay
spec:
  replicas: 2
  selector:
    matchLabels: {app: relay}
  template:
    metadata:
      labels:
        app: relay
    spec:
      nodeSelector:
        provider: cisco-apphosting
      containers:
        - name: main
          image: flash:relay.tar
