# Refused: CVK will not drain a Pod that has required affinity to other Pods.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: collector
spec:
  replicas: 2
  selector:
    matchLabels: {app: collector}
  template:
    metadata:
      labels:
        app: collector
    spec:
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {app: collector}
      containers:
        - name: main
          image: flash:collector.tar
