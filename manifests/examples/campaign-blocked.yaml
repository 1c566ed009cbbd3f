# Admitted with a warning that names the targets that would block.
# Only the fields that cvk-guard reads are here. CVK also needs an image, budgets and more.
apiVersion: ops.cisco.vk/v1alpha1
kind: IOSXESoftwareRollout
metadata:
  name: west
  namespace: switches
spec:
  plan:
    targets:
      selector:
        matchLabels: {topology.kubernetes.io/region: west}
    workloads:
      policy: Drain
      drain:
        namespaces: [edge]
        maxPods: 32
        timeoutSeconds: 1800
        maxTerminationGraceSeconds: 60
