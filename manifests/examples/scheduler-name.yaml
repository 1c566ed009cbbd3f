# Refused: another scheduler need not respect CVK's guard taints.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: batch-probe
spec:
  replicas: 2
  selector:
    matchLabels: {app: batch-probe}
  template:
    metadata:
      labels:
        app: batch-probe
    spec:
      schedulerName: bin-packer
      containers:
        - name: main
          image: flash:batch-probe.tar
