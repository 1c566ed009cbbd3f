apiVersion: apps/v1
kind: Deployment
metadata:
  name: zoned
spec:
  replicas: 4
  selector:
    matchLabels: {app: zoned}
  template:
    metadata:
      labels: {app: zoned}
    spec:
      nodeSelector:
        provider: cisco-apphosting
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: DoNotSchedule
          labelSelector:
            matchLabels: {app: zoned}
      containers:
        - name: main
          image: flash:zoned.tar
          resources:
            requests: {memory: 256Mi}
