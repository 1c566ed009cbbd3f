# guard-toleration refuses this today. If it is older than cvk-guard, its Pods are still held back
# from sw-2 while that device carries a guard taint.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: old-agent
spec:
  replicas: 0
  selector:
    matchLabels: {app: old-agent}
  template:
    metadata:
      labels:
        app: old-agent
        operations.cisco.vk/drain-safe: "false"
    spec:
      nodeSelector:
        kubernetes.io/hostname: sw-2
      tolerations:
        - operator: Exists
      containers:
        - name: main
          image: flash:old-agent.tar
