policy: ../examples/dedicated-nodes.yaml
cases:
  - name: The toleration alone is refused
    manifest: &unselected
      {apiVersion: v1, kind: Pod, metadata: {name: probe}, spec: {containers: [{name: main, image: "flash:a.tar"}], tolerations: [{key: example.com/dedicated, value: video}]}}
    expect: {findings: {custom-dedicated-selector: deny}}
  - name: In a lab it only warns
    namespace: lab-1
    manifest: *unselected
    expect: {findings: {custom-dedicated-selector: warn}}
  - name: With its selector it is admitted
    manifest: {apiVersion: v1, kind: Pod, metadata: {name: probe}, spec: {containers: [{name: main, image: "flash:a.tar"}], tolerations: [{key: example.com/dedicated, value: video}], nodeSelector: {example.com/dedicated: video}}}
    expect: {findings: {}}
