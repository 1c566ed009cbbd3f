# Admitted with a warning: the spread constraint counts Pods of another name.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: spreader
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: spreader}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: spreader
spec:
  replicas: 2
  selector:
    matchLabels: {app: spreader}
  template:
    metadata:
      labels:
        app: spreader
    spec:
      nodeSelector:
        provider: cisco-apphosting
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: spredaer}
      containers:
        - name: main
          image: flash:spreader.tar
