# Refused: with nodeName, the Pod starts on sw-1 even in the middle of its upgrade.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: uplink-probe
spec:
  replicas: 2
  selector:
    matchLabels: {app: uplink-probe}
  template:
    metadata:
      labels:
        app: uplink-probe
    spec:
      nodeName: sw-1
      containers:
        - name: main
          image: flash:uplink-probe.tar
