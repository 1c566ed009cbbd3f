# Refused: it claims to be drain-safe, but CVK will not drain a Pod with an emptyDir.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cache
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: cache}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cache
spec:
  replicas: 2
  selector:
    matchLabels: {app: cache}
  template:
    metadata:
      labels:
        app: cache
        operations.cisco.vk/drain-safe: "true"
    spec:
      nodeSelector:
        provider: cisco-apphosting
      volumes:
        - name: scratch
          emptyDir: {}
      containers:
        - name: main
          image: flash:cache.tar
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
