# Refused while Kubernetes, or the device itself, reports a workload on sw-4.
# CVK takes hand-made actions for unmanaged devices only.
apiVersion: ops.cisco.vk/v1alpha1
kind: IOSXEOperationalAction
metadata:
  name: reboot-sw-4
  namespace: switches
spec:
  deviceRef: {name: sw-4}
  confirm: sw-4
  action:
    kind: Reboot
    reboot: {}
