policy: ../strict.yaml
cases:
  - name: A drainable Deployment is admitted and labelled
    manifest: ../../manifests/examples/good.yaml
    expect: {findings: {}, labelled: true}
  - name: A workload that cannot be drained must say so
    manifest: ../../manifests/examples/drain-blocker.yaml
    expect: {findings: {drain-blocker: deny, device-unsupported: warn}, labelled: false}
  - name: Two budgets are refused
    manifest: ../../manifests/examples/pdb-overlap.yaml
    expect: {findings: {pdb-overlap: deny}}
