apiVersion: v1
kind: Node
metadata:
  annotations: {topology.cisco.vk/app-worker-pod-uid: simulated}
  labels: {kubernetes.io/hostname: sw-1, platform: cisco-ios-xe, provider: cisco-apphosting, topology.kubernetes.io/region: west,
    topology.kubernetes.io/zone: west-a, type: virtual-kubelet}
  name: sw-1
spec:
  taints: []
status:
  allocatable: {memory: 2Gi, pods: '110', storage: 10Gi}
  capacity: {memory: 2Gi, pods: '110', storage: 10Gi}
  conditions:
  - {status: 'True', type: Ready}
---
apiVersion: v1
kind: Node
metadata:
  annotations: {topology.cisco.vk/app-worker-pod-uid: simulated}
  labels: {kubernetes.io/hostname: sw-2, platform: cisco-ios-xe, provider: cisco-apphosting, topology.kubernetes.io/region: west,
    topology.kubernetes.io/zone: west-b, type: virtual-kubelet}
  name: sw-2
spec:
  taints: []
status:
  allocatable: {memory: 2Gi, pods: '110', storage: 10Gi}
  capacity: {memory: 2Gi, pods: '110', storage: 10Gi}
  conditions:
  - {status: 'True', type: Ready}
---
apiVersion: cisco.vk/v1alpha1
kind: CiscoDevice
metadata:
  generation: 1
  labels: {topology.cisco.vk/managed: 'true', topology.kubernetes.io/region: west, topology.kubernetes.io/zone: west-a}
  name: sw-1
spec:
  address: 127.0.0.1
  credentialSecretRef: {name: device}
  driver: XE
  port: 443
  tls:
    caSecretRef: {name: device}
    enabled: true
  username: netadmin
status:
  conditions:
  - {observedGeneration: 1, status: 'True', type: NodeIdentityReady}
  - {observedGeneration: 1, status: 'True', type: TopologyReady}
  - {observedGeneration: 1, status: 'True', type: GNOIConfigurationReady}
  phase: Ready
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: web, uid: 751c7d32-1646-5b61-b512-bd93c71903be}
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web, operations.cisco.vk/drain-safe: 'true'}
    spec:
      containers:
      - {image: 'flash:a.tar', name: main}
      nodeSelector: {provider: cisco-apphosting}
---
apiVersion: apps/v1
kind: ReplicaSet
metadata:
  name: web
  ownerReferences:
  - {apiVersion: apps/v1, controller: true, kind: Deployment, name: web, uid: 751c7d32-1646-5b61-b512-bd93c71903be}
  uid: bf41230a-9359-5eba-8929-b525d4ff479f
spec:
  selector:
    matchLabels: {app: web}
  template:
    metadata:
      labels: {app: web, operations.cisco.vk/drain-safe: 'true'}
    spec:
      containers:
      - {image: 'flash:a.tar', name: main}
      nodeSelector: {provider: cisco-apphosting}
---
apiVersion: v1
kind: Pod
metadata:
  labels: {app: web, operations.cisco.vk/drain-safe: 'true'}
  name: web
  ownerReferences:
  - {apiVersion: apps/v1, controller: true, kind: ReplicaSet, name: web, uid: bf41230a-9359-5eba-8929-b525d4ff479f}
  uid: 4678f48e-9e6e-53d3-9c13-dbd66056a5d1
spec:
  containers:
  - {image: 'flash:a.tar', name: main}
  nodeName: sw-1
  nodeSelector: {provider: cisco-apphosting}
status: {phase: Running}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {generation: 1, name: web}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: web}
status: {currentHealthy: 1, desiredHealthy: 0, disruptionsAllowed: 1, expectedPods: 1, observedGeneration: 1}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: shut, uid: 53e80333-0b70-589b-8bcb-5970102889db}
spec:
  selector:
    matchLabels: {app: shut}
  template:
    metadata:
      labels: {app: shut, operations.cisco.vk/drain-safe: 'true'}
    spec:
      containers:
      - {image: 'flash:a.tar', name: main}
      nodeSelector: {provider: cisco-apphosting}
      volumes:
      - emptyDir: {}
        name: scratch
---
apiVersion: apps/v1
kind: ReplicaSet
metadata:
  name: shut
  ownerReferences:
  - {apiVersion: apps/v1, controller: true, kind: Deployment, name: shut, uid: 53e80333-0b70-589b-8bcb-5970102889db}
  uid: 7bcb1a7f-9f20-5512-b806-ba2868fcf16c
spec:
  selector:
    matchLabels: {app: shut}
  template:
    metadata:
      labels: {app: shut, operations.cisco.vk/drain-safe: 'true'}
    spec:
      containers:
      - {image: 'flash:a.tar', name: main}
      nodeSelector: {provider: cisco-apphosting}
      volumes:
      - emptyDir: {}
        name: scratch
---
apiVersion: v1
kind: Pod
metadata:
  labels: {app: shut, operations.cisco.vk/drain-safe: 'true'}
  name: shut
  ownerReferences:
  - {apiVersion: apps/v1, controller: true, kind: ReplicaSet, name: shut, uid: 7bcb1a7f-9f20-5512-b806-ba2868fcf16c}
  uid: 576f48c9-7e74-506c-bf43-91790947b0e4
spec:
  containers:
  - {image: 'flash:a.tar', name: main}
  nodeName: sw-1
  nodeSelector: {provider: cisco-apphosting}
  volumes:
  - emptyDir: {}
    name: scratch
status: {phase: Running}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {generation: 1, name: shut}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {app: shut}
status: {currentHealthy: 1, desiredHealthy: 0, disruptionsAllowed: 1, expectedPods: 1, observedGeneration: 1}
