policy: ../examples/priority-classes.yaml
cases:
  - name: A listed class is admitted
    namespace: shop-floor
    manifest: &critical
      {apiVersion: v1, kind: Pod, metadata: {name: probe}, spec: {containers: [{name: main, image: "flash:a.tar"}], priorityClassName: plant-critical}}
    expect: {findings: {}}
  - name: Another namespace's class is refused
    namespace: retail
    manifest: *critical
    expect: {findings: {custom-priority-class: deny}}
  - name: A namespace that is not listed has none
    manifest: *critical
    expect: {findings: {custom-priority-class: deny}}
  - name: No class is fine anywhere
    manifest: ../../manifests/examples/good.yaml
    expect: {findings: {}}
