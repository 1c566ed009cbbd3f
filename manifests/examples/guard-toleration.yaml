# Refused: a wildcard tolerates the maintenance taint along with every other.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: log-shipper
spec:
  replicas: 2
  selector:
    matchLabels: {app: log-shipper}
  template:
    metadata:
      labels:
        app: log-shipper
    spec:
      tolerations:
        - operator: Exists
      containers:
        - name: main
          image: flash:log-shipper.tar
