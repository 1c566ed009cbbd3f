# Three devices in two zones, and an ordinary Node. sw-1 runs one Pod.
apiVersion: v1
kind: List
items:
  - apiVersion: v1
    kind: Node
    metadata:
      name: sw-1
      labels: &device
        provider: cisco-apphosting
        type: virtual-kubelet
        kubernetes.io/hostname: sw-1
        topology.kubernetes.io/zone: west-a
    status: &status
      allocatable: {pods: "8", memory: 2Gi}
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: v1
    kind: Node
    metadata:
      name: sw-2
      labels: {<<: *device, kubernetes.io/hostname: sw-2}
    status: *status
  - apiVersion: v1
    kind: Node
    metadata:
      name: sw-3
      labels: {<<: *device, kubernetes.io/hostname: sw-3, topology.kubernetes.io/zone: west-b}
    status: *status
  - apiVersion: v1
    kind: Node
    metadata:
      name: worker-1
      labels: {kubernetes.io/hostname: worker-1, kubernetes.io/os: linux}
    status:
      allocatable: {pods: "110", memory: 16Gi, cpu: "8"}
      conditions: [{type: Ready, status: "True"}]
  - apiVersion: v1
    kind: Pod
    metadata: {name: capture}
    spec:
      nodeName: sw-1
      containers:
        - name: main
          image: flash:capture.tar
          resources:
            requests: {memory: 1536Mi}
