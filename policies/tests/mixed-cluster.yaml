policy: ../mixed-cluster.yaml
cases:
  - name: Ordinary work is left alone
    manifest: {apiVersion: v1, kind: Pod, metadata: {name: probe}, spec: {containers: [{name: main, image: "flash:a.tar"}], schedulerName: bin-packer}}
    expect: {findings: {}}
  - name: A guard toleration always counts
    manifest: {apiVersion: v1, kind: Pod, metadata: {name: probe}, spec: {containers: [{name: main, image: "flash:a.tar"}], tolerations: [{operator: Exists}]}}
    expect: {findings: {guard-toleration: deny}}
  - name: nodeName may name an ordinary Node
    manifest: &pinned
      {apiVersion: v1, kind: Pod, metadata: {name: probe}, spec: {containers: [{name: main, image: "flash:a.tar"}], nodeName: worker-1}}
    state:
      - {apiVersion: v1, kind: Node, metadata: {name: worker-1, labels: {kubernetes.io/os: linux}}}
    expect: {findings: {}}
  - name: But not one that is unknown
    manifest: *pinned
    expect: {findings: {node-name: deny}}
