# Admitted, and given the drain-safe label: CVK can move these Pods before an upgrade.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: sensor
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: sensor}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sensor
spec:
  replicas: 2
  selector:
    matchLabels: {app: sensor}
  template:
    metadata:
      labels:
        app: sensor
    spec:
      nodeSelector:
        provider: cisco-apphosting
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: topology.kubernetes.io/zone
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app: sensor}
      containers:
        - name: main
          image: flash:sensor.tar
