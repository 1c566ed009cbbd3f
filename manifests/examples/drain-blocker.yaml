# Admitted with a warning, and with no label: the emptyDir would block an upgrade.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: recorder
spec:
  replicas: 2
  selector:
    matchLabels: {app: recorder}
  template:
    metadata:
      labels:
        app: recorder
    spec:
      nodeSelector:
        provider: cisco-apphosting
      volumes:
        - name: scratch
          emptyDir: {}
      containers:
        - name: main
          image: flash:recorder.tar
          volumeMounts:
            - {name: scratch, mountPath: /scratch}
