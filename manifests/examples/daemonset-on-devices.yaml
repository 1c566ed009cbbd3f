# Admitted with a warning: it asks for no device, lands on every one, and cannot be drained.
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: log-shipper
spec:
  selector:
    matchLabels: {app: log-shipper}
  template:
    metadata:
      labels:
        app: log-shipper
    spec:
      containers:
        - name: main
          image: log-shipper:1
