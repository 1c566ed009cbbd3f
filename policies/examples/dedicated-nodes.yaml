# A toleration only permits a Node. Without the selector, the Pods also land on everyone else's.
apiVersion: cvk-guard.io/v1
kind: Policy
metadata:
  name: cvk-guard
spec:
  customRules:
    - id: custom-dedicated-selector
      expression: |
        podSpec.?tolerations.orValue([]).all(t,
          t.?key.orValue("") != "example.com/dedicated" ||
          podSpec.?nodeSelector[?"example.com/dedicated"].orValue("") == t.?value.orValue("?"))
      path: podSpec.tolerations
      message: It tolerates a team's dedicated Nodes, and does not select them.
      fix: give the toleration a value, and add nodeSelector example.com/dedicated with that value.
  overrides:
    - match: {namespaces: ["lab-*"]}
      rules:
        custom-dedicated-selector: {action: warn}
