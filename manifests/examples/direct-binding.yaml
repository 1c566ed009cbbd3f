# Refused: only a scheduler may bind a Pod to a device. Send it with `kubectl create`.
apiVersion: v1
kind: Binding
metadata:
  name: any-pending-pod
target:
  kind: Node
  name: sw-1
