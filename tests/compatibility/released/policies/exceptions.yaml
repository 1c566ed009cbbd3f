apiVersion: cvk-guard.io/v1
kind: Policy
spec:
  exceptions:
  - name: probe
    rules:
    - node-name
    reason: Measures one uplink.
    expires: '2027-03-01'
    match:
      names:
      - probe
  overrides:
  - match:
      namespaces:
      - lab-*
    rules:
      node-name:
        action: warn
  customRules:
  - id: custom-host
    expression: '!has(podSpec.hostname)'
    message: No hostname.
