# Admitted with a warning: CVK drains only Pods that have a budget.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: beacon
spec:
  replicas: 2
  selector:
    matchLabels: {app: beacon}
  template:
    metadata:
      labels:
        app: beacon
    spec:
      nodeSelector:
        provider: cisco-apphosting
      containers:
        - name: main
          image: flash:beacon.tar
