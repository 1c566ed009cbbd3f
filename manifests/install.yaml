# Rendered from manifests/chart by `make generate`. Change the chart, not this file.
apiVersion: v1
kind: Namespace
metadata:
  name: cvk-guard
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Source: cvk-guard/templates/pdb.yaml
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: cvk-guard
  labels:
    app.kubernetes.io/name: cvk-guard
    app.kubernetes.io/version: "0.1.0"
  namespace: "cvk-guard"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: cvk-guard
---
# Source: cvk-guard/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cvk-guard
  labels:
    app.kubernetes.io/name: cvk-guard
    app.kubernetes.io/version: "0.1.0"
  namespace: "cvk-guard"
---
# Source: cvk-guard/templates/policy.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: cvk-guard-policy
  namespace: cvk-guard
  labels:
    app.kubernetes.io/name: cvk-guard
    app.kubernetes.io/version: "0.1.0"
  annotations:
    cvk-guard.io/scope: "{\"absentLabels\":[\"kubernetes.io/os\",\"kubernetes.io/arch\"],\"excludeNamespaces\":[\"kube-system\",\"cvk-system\",\"cvk-guard\"],\"includeNamespaces\":[\"*\"],\"labels\":{\"provider\":\"cisco-apphosting\",\"type\":\"virtual-kubelet\"},\"mode\":\"enforce\",\"trustedUsers\":[\"system:serviceaccount:cvk-system:cisco-virtual-kubelet-controller\"]}"
data:
  policy.yaml: |
    apiVersion: cvk-guard.io/v1
    kind: Policy
    spec: {}
---
# Source: cvk-guard/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cvk-guard
  labels:
    app.kubernetes.io/name: cvk-guard
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [cvk-guard]
    verbs: [list, watch, patch]
  - apiGroups: [openreports.io]
    resources: [reports]
    resourceNames: [cvk-guard]
    verbs: [list, create, patch, delete]
  - apiGroups: [""]
    resources: ["nodes","namespaces","pods","replicationcontrollers"]
    verbs: [list, watch]
  - apiGroups: ["apps"]
    resources: ["deployments","replicasets","statefulsets","daemonsets"]
    verbs: [list, watch]
  - apiGroups: ["autoscaling"]
    resources: ["horizontalpodautoscalers"]
    verbs: [list, watch]
  - apiGroups: ["batch"]
    resources: ["jobs","cronjobs"]
    verbs: [list, watch]
  - apiGroups: ["cisco.vk"]
    resources: ["ciscodevices"]
    verbs: [list, watch]
  - apiGroups: ["node.k8s.io"]
    resources: ["runtimeclasses"]
    verbs: [list, watch]
  - apiGroups: ["ops.cisco.vk"]
    resources: ["iosxesoftwarerollouts","iosxesoftwareupgrades","iosxeoperationalactions"]
    verbs: [list, watch]
  - apiGroups: ["policy"]
    resources: ["poddisruptionbudgets"]
    verbs: [list, watch]
  - apiGroups: ["scheduling.k8s.io"]
    resources: ["priorityclasses"]
    verbs: [list, watch]
---
# Source: cvk-guard/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: cvk-guard
  labels:
    app.kubernetes.io/name: cvk-guard
    app.kubernetes.io/version: "0.1.0"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: cvk-guard
subjects:
  - kind: ServiceAccount
    name: cvk-guard
    namespace: "cvk-guard"
---
# Source: cvk-guard/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: cvk-guard
  labels:
    app.kubernetes.io/name: cvk-guard
    app.kubernetes.io/version: "0.1.0"
  namespace: "cvk-guard"
# By name, `create` allows only a server-side apply, and `list` and `watch` only that one object.
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: ["cvk-guard-policy"]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cvk-guard-last-good-policy, cvk-guard-audit-public-keys]
    verbs: [list, watch, create, patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [cvk-guard-audit-key]
    verbs: [list, watch, create, patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [cvk-guard-scan]
    verbs: [get, create, patch]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [cvk-guard-certs]
    verbs: [get, list, watch, create, patch]
---
# Source: cvk-guard/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: cvk-guard
  labels:
    app.kubernetes.io/name: cvk-guard
    app.kubernetes.io/version: "0.1.0"
  namespace: "cvk-guard"
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: cvk-guard
subjects:
  - kind: ServiceAccount
    name: cvk-guard
    namespace: "cvk-guard"
---
# Source: cvk-guard/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: cvk-guard
  labels:
    app.kubernetes.io/name: cvk-guard
    app.kubernetes.io/version: "0.1.0"
  namespace: "cvk-guard"
spec:
  selector:
    app.kubernetes.io/name: cvk-guard
  ports:
    - name: https
      port: 443
      targetPort: https
    - name: metrics
      port: 8080
      targetPort: health
---
# Source: cvk-guard/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cvk-guard
  labels:
    app.kubernetes.io/name: cvk-guard
    app.kubernetes.io/version: "0.1.0"
  namespace: "cvk-guard"
spec:
  replicas: 2
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: cvk-guard
  template:
    metadata:
      labels:
        app.kubernetes.io/name: cvk-guard
        app.kubernetes.io/version: 0.1.0
    spec:
      serviceAccountName: cvk-guard
      priorityClassName: system-cluster-critical
      enableServiceLinks: false
      # The delay, the longest request, and some slack.
      terminationGracePeriodSeconds: 30
      nodeSelector:
        kubernetes.io/os: linux
      # A device's own spec.labels can claim any operating system.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: type, operator: NotIn, values: [virtual-kubelet]}
                  - {key: provider, operator: NotIn, values: [cisco-apphosting]}
      # Soft, so that a cluster with one ordinary Node can run and upgrade both replicas.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: cvk-guard
        - topologyKey: topology.kubernetes.io/zone
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: cvk-guard
      securityContext:
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: cvk-guard
          image: "cvk-guard:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - serve
            - --host=*
            - --own-namespace=cvk-guard
            - --policy-configmap=cvk-guard-policy
            - --shutdown-delay=5s
            - --scan-interval=300s
          # Variables and not flags, so that `kubectl exec` of a command has them too.
          env:
            - {name: CVK_GUARD_DEVICE_NAMESPACE, value: ""}
            - {name: CVK_GUARD_DEVICE_ALLOW_PLAIN_HTTP, value: "false"}
            - {name: CVK_GUARD_DEVICE_ALLOW_UNVERIFIED_TLS, value: "false"}
            - {name: CVK_GUARD_CVK_NAMESPACE, value: ""}
          ports:
            - {name: https, containerPort: 8443}
            - {name: health, containerPort: 8080}
          startupProbe:
            httpGet: {path: /healthz, port: health}
            periodSeconds: 1
            failureThreshold: 60
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            periodSeconds: 2
            timeoutSeconds: 3
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            limits:
              memory: 768Mi
            requests:
              cpu: 100m
              memory: 192Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
---
# Source: cvk-guard/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: cvk-guard
  labels:
    app.kubernetes.io/name: cvk-guard
    app.kubernetes.io/version: "0.1.0"
  annotations:
    cvk-guard.io/scope: "{\"absentLabels\":[\"kubernetes.io/os\",\"kubernetes.io/arch\"],\"excludeNamespaces\":[\"kube-system\",\"cvk-system\",\"cvk-guard\"],\"includeNamespaces\":[\"*\"],\"labels\":{\"provider\":\"cisco-apphosting\",\"type\":\"virtual-kubelet\"},\"mode\":\"enforce\",\"trustedUsers\":[\"system:serviceaccount:cvk-system:cisco-virtual-kubelet-controller\"]}"
webhooks:
  # Closed when down: a skipped mutation would drop our label and so start a rollout.
  -
    name: inject.cvk-guard.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 5
    clientConfig:
      service:
        name: cvk-guard
        namespace: cvk-guard
        port: 443
        path: /mutate
    rules:
      - {"apiGroups":["apps"],"apiVersions":["v1"],"operations":["CREATE","UPDATE"],"resources":["deployments","replicasets"]}
    matchConditions:
      - name: changes-the-template
        expression: |-
          !(request.operation == "UPDATE") || (request.kind.kind in ["Pod"] ? dyn(object).spec.?tolerations != dyn(oldObject).spec.?tolerations : request.kind.kind in ["CronJob"] ? dyn(object).spec.jobTemplate.spec.?template != dyn(oldObject).spec.jobTemplate.spec.?template : dyn(object).spec.?template != dyn(oldObject).spec.?template)
      - name: not-excluded-namespace
        expression: |-
          !(!request.namespace.matches("^(?s:.*)$") || request.namespace.matches("^(?s:kube-system|cvk-system|cvk-guard)$"))
      - name: not-kubernetes-controller
        expression: |-
          !(request.userInfo.username in ["system:kube-controller-manager", "system:serviceaccount:kube-system:cronjob-controller", "system:serviceaccount:kube-system:daemon-set-controller", "system:serviceaccount:kube-system:deployment-controller", "system:serviceaccount:kube-system:horizontal-pod-autoscaler", "system:serviceaccount:kube-system:job-controller", "system:serviceaccount:kube-system:replicaset-controller", "system:serviceaccount:kube-system:replication-controller", "system:serviceaccount:kube-system:statefulset-controller"])
      - name: not-off-device
        expression: |-
          (![(request.kind.kind in ["Pod"] ? dyn(object).spec : request.kind.kind in ["CronJob"] ? dyn(object).spec.jobTemplate.spec.template.spec : dyn(object).spec.template.spec)].map(pod, (!(pod.?nodeName.orValue("") != "" && !(request.kind.kind == "Pod" && request.operation == "UPDATE")) && pod.?schedulerName.orValue("") in ["", "default-scheduler"] && (dyn(["kubernetes.io/os","kubernetes.io/arch"]).exists(k, k in pod.?nodeSelector.orValue({})) || dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"}).exists(k, pod.?nodeSelector[?k].orValue(dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[k]) != dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[k]))))[0] || ([object, oldObject].exists(o, o != null && o.metadata.?annotations[?"cvk-guard.io/injected"].hasValue()) && [object, oldObject].exists(o, o != null && o.spec.template.metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("") == "true")))
      - name: not-trusted-user
        expression: |-
          !(request.userInfo.username.matches("^(?s:system:serviceaccount:cvk-system:cisco-virtual-kubelet-controller)$"))
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","cvk-system","cvk-guard"]
    reinvocationPolicy: IfNeeded
---
# Source: cvk-guard/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: cvk-guard
  labels:
    app.kubernetes.io/name: cvk-guard
    app.kubernetes.io/version: "0.1.0"
  annotations:
    cvk-guard.io/scope: "{\"absentLabels\":[\"kubernetes.io/os\",\"kubernetes.io/arch\"],\"excludeNamespaces\":[\"kube-system\",\"cvk-system\",\"cvk-guard\"],\"includeNamespaces\":[\"*\"],\"labels\":{\"provider\":\"cisco-apphosting\",\"type\":\"virtual-kubelet\"},\"mode\":\"enforce\",\"trustedUsers\":[\"system:serviceaccount:cvk-system:cisco-virtual-kubelet-controller\"]}"
webhooks:
  -
    name: workloads.cvk-guard.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 5
    clientConfig:
      service:
        name: cvk-guard
        namespace: cvk-guard
        port: 443
        path: /validate
    rules:
      - {"apiGroups":[""],"apiVersions":["v1"],"operations":["CREATE","UPDATE"],"resources":["pods","replicationcontrollers"]}
      - {"apiGroups":["apps"],"apiVersions":["v1"],"operations":["CREATE","UPDATE"],"resources":["deployments","replicasets","statefulsets","daemonsets"]}
      - {"apiGroups":["batch"],"apiVersions":["v1"],"operations":["CREATE","UPDATE"],"resources":["jobs","cronjobs"]}
      - {"apiGroups":["policy"],"apiVersions":["v1"],"operations":["CREATE","UPDATE"],"resources":["poddisruptionbudgets"]}
    matchConditions:
      - name: changes-the-template
        expression: |-
          request.kind.kind == "PodDisruptionBudget" ? (!(request.operation == "UPDATE") || object.?spec != oldObject.?spec) : (!(request.operation == "UPDATE") || (request.kind.kind in ["Pod"] ? dyn(object).spec.?tolerations != dyn(oldObject).spec.?tolerations : request.kind.kind in ["CronJob"] ? dyn(object).spec.jobTemplate.spec.?template != dyn(oldObject).spec.jobTemplate.spec.?template : dyn(object).spec.?template != dyn(oldObject).spec.?template))
      - name: not-excluded-namespace
        expression: |-
          !(!request.namespace.matches("^(?s:.*)$") || request.namespace.matches("^(?s:kube-system|cvk-system|cvk-guard)$"))
      - name: not-kubernetes-controller
        expression: |-
          !(request.userInfo.username in ["system:kube-controller-manager", "system:serviceaccount:kube-system:cronjob-controller", "system:serviceaccount:kube-system:daemon-set-controller", "system:serviceaccount:kube-system:deployment-controller", "system:serviceaccount:kube-system:horizontal-pod-autoscaler", "system:serviceaccount:kube-system:job-controller", "system:serviceaccount:kube-system:replicaset-controller", "system:serviceaccount:kube-system:replication-controller", "system:serviceaccount:kube-system:statefulset-controller"])
      - name: not-mirror-pod
        expression: |-
          !((request.kind.kind == "Pod" && "system:nodes" in request.userInfo.?groups.orValue([]) && request.userInfo.username == "system:node:" + dyn(object).spec.?nodeName.orValue("") && object.metadata.?annotations[?"kubernetes.io/config.mirror"].hasValue()))
      - name: not-off-device
        expression: |-
          (request.kind.kind == "PodDisruptionBudget" || ![(request.kind.kind in ["Pod"] ? dyn(object).spec : request.kind.kind in ["CronJob"] ? dyn(object).spec.jobTemplate.spec.template.spec : dyn(object).spec.template.spec)].map(pod, (!(pod.?nodeName.orValue("") != "" && !(request.kind.kind == "Pod" && request.operation == "UPDATE")) && pod.?schedulerName.orValue("") in ["", "default-scheduler"] && (dyn(["kubernetes.io/os","kubernetes.io/arch"]).exists(k, k in pod.?nodeSelector.orValue({})) || dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"}).exists(k, pod.?nodeSelector[?k].orValue(dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[k]) != dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[k]))))[0])
      - name: not-trusted-user
        expression: |-
          !(request.userInfo.username.matches("^(?s:system:serviceaccount:cvk-system:cisco-virtual-kubelet-controller)$"))
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","cvk-system","cvk-guard"]
  # In every namespace: devices often live beside CVK, which is excluded from the other rules.
  -
    name: devices.cvk-guard.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 5
    clientConfig:
      service:
        name: cvk-guard
        namespace: cvk-guard
        port: 443
        path: /validate
    rules:
      - {"apiGroups":["ops.cisco.vk"],"apiVersions":["*"],"operations":["CREATE","UPDATE"],"resources":["iosxesoftwareupgrades","iosxeoperationalactions"]}
    matchConditions:
      - name: changes-the-spec
        expression: |-
          !(request.operation == "UPDATE") || object.?spec != oldObject.?spec
      - name: may-reload-the-device
        expression: |-
          !(request.kind.kind == "IOSXESoftwareUpgrade" ? object.?spec.?strategy.orValue("") in ["NoReboot", "PrepareOnly"] : object.?spec.?action.?kind.orValue("") in ["CancelReboot", "KillProcess", "FilePut", "FileRemove", "ProvisionCertificate"])
      - name: not-trusted-user
        expression: |-
          !(request.userInfo.username.matches("^(?s:system:serviceaccount:cvk-system:cisco-virtual-kubelet-controller)$"))
  # Open when down, or no Pod in the cluster could be scheduled.
  -
    name: fence.cvk-guard.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service:
        name: cvk-guard
        namespace: cvk-guard
        port: 443
        path: /validate
    rules:
      - {"apiGroups":[""],"apiVersions":["v1"],"operations":["CREATE"],"resources":["pods","pods/binding","bindings"]}
    matchConditions:
      - name: a-binding-or-a-controllers-pod-with-node-name
        expression: |-
          request.kind.kind == "Binding" || has(object.spec.nodeName) && request.userInfo.username in ["system:kube-controller-manager", "system:serviceaccount:kube-system:cronjob-controller", "system:serviceaccount:kube-system:daemon-set-controller", "system:serviceaccount:kube-system:deployment-controller", "system:serviceaccount:kube-system:horizontal-pod-autoscaler", "system:serviceaccount:kube-system:job-controller", "system:serviceaccount:kube-system:replicaset-controller", "system:serviceaccount:kube-system:replication-controller", "system:serviceaccount:kube-system:statefulset-controller"]
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["cvk-guard"]
  -
    name: advice.cvk-guard.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service:
        name: cvk-guard
        namespace: cvk-guard
        port: 443
        path: /validate
    rules:
      - {"apiGroups":["apps"],"apiVersions":["v1"],"operations":["UPDATE"],"resources":["deployments","deployments/scale","replicasets","replicasets/scale"]}
      - {"apiGroups":["autoscaling"],"apiVersions":["v2"],"operations":["CREATE","UPDATE"],"resources":["horizontalpodautoscalers"]}
      - {"apiGroups":["ops.cisco.vk"],"apiVersions":["*"],"operations":["CREATE","UPDATE"],"resources":["iosxesoftwarerollouts"]}
    matchConditions:
      - name: a-rollout-or-a-judged-namespace
        expression: |-
          request.kind.group == "ops.cisco.vk" || !(!request.namespace.matches("^(?s:.*)$") || request.namespace.matches("^(?s:kube-system|cvk-system|cvk-guard)$"))
      - name: changes-only-the-size-or-approves
        expression: |-
          !(request.operation == "UPDATE") || (request.kind.group == "ops.cisco.vk" ? ["approval", "activationApproval"].exists(key, object.?spec[?key].hasValue() && !oldObject.?spec[?key].hasValue()) : request.kind.kind == "HorizontalPodAutoscaler" ? object.spec != oldObject.spec : object.spec.?replicas != oldObject.spec.?replicas && object.spec.?template == oldObject.spec.?template)
      - name: not-kubernetes-controller
        expression: |-
          !(request.userInfo.username in ["system:kube-controller-manager", "system:serviceaccount:kube-system:cronjob-controller", "system:serviceaccount:kube-system:daemon-set-controller", "system:serviceaccount:kube-system:deployment-controller", "system:serviceaccount:kube-system:horizontal-pod-autoscaler", "system:serviceaccount:kube-system:job-controller", "system:serviceaccount:kube-system:replicaset-controller", "system:serviceaccount:kube-system:replication-controller", "system:serviceaccount:kube-system:statefulset-controller"])
      - name: not-trusted-user
        expression: |-
          !(request.userInfo.username.matches("^(?s:system:serviceaccount:cvk-system:cisco-virtual-kubelet-controller)$"))
  -
    name: policy.cvk-guard.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 5
    clientConfig:
      service:
        name: cvk-guard
        namespace: cvk-guard
        port: 443
        path: /validate
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [configmaps]
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: "cvk-guard"
    matchConditions:
      - name: the-policy
        expression: object.metadata.?name.orValue("") == "cvk-guard-policy"
