policy: ../default.yaml
shared:
  pinned: &pinned
    {apiVersion: v1, kind: Pod, metadata: {name: probe}, spec: {containers: [{name: main, image: "flash:a.tar"}], nodeName: sw-1}}
cases:
  - name: A drainable Deployment is admitted and labelled
    manifest: ../../manifests/examples/good.yaml
    expect: {findings: {}, labelled: true}
  - name: nodeName is refused
    manifest: *pinned
    expect: {findings: {node-name: deny}}
  - name: kube-system is not judged
    manifest: *pinned
    namespace: kube-system
    expect: {findings: {}}
  - name: CVK's manager is not judged
    manifest: *pinned
    user: system:serviceaccount:cvk-system:cisco-virtual-kubelet-controller
    expect: {findings: {}}
  - name: An update that keeps an old toleration only warns
    old: {apiVersion: v1, kind: Pod, metadata: {name: probe}, spec: {containers: [{name: main, image: "flash:a.tar"}], tolerations: [{operator: Exists}]}}
    manifest: {apiVersion: v1, kind: Pod, metadata: {name: probe}, spec: {containers: [{name: main, image: "flash:a.tar"}], tolerations: [{key: a}, {operator: Exists}]}}
    expect: {findings: {guard-toleration: warn}}
  - name: A budget that never evicts is refused
    manifest: ../../manifests/examples/pdb-never-evicts.yaml
    expect: {findings: {pdb-never-evicts: deny}}
