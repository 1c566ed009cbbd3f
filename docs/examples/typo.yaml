apiVersion: apps/v1
kind: Deployment
metadata:
  name: typo
spec:
  replicas: 1
  selector:
    matchLabels: {app: typo}
  template:
    metadata:
      labels: {app: typo}
    spec:
      nodeSelector:
        topology.kubernetes.io/zone: wets-b
      containers:
        - name: main
          image: flash:typo.tar
          resources:
            requests: {memory: 1Gi}
