# For clusters where most work runs on ordinary Nodes. Only workloads that ask for a device, set
# nodeName or tolerate a guard taint are judged.
#
# Any other Pod can still land on a device unjudged, unless the devices carry a taint. Give them
# one in each CiscoDevice's spec.taints, and name it below.
apiVersion: cvk-guard.io/v1
kind: Policy
metadata:
  name: cvk-guard
spec:
  scope:
    workloads: targets-device
    # deviceNodes:
    #   taints:
    #     - {key: example.com/device, value: "true", effect: NoSchedule}
  rules:
    node-name:
      allowOrdinaryNodes: true
