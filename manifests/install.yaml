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
    app.kubernetes.io/version: "0.2.0"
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
    app.kubernetes.io/version: "0.2.0"
  namespace: "cvk-guard"
---
# Source: cvk-guard/templates/policy.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: cvk-guard-policy
  namespace: "cvk-guard"
  labels:
    app.kubernetes.io/name: cvk-guard
    app.kubernetes.io/version: "0.2.0"
  annotations:
    cvk-guard.io/scope: "{\"absentLabels\":[\"kubernetes.io/os\",\"kubernetes.io/arch\"],\"excludeNamespaces\":[\"kube-system\",\"cvk-system\",\"cvk-guard\"],\"guardTaints\":[{\"effect\":\"NoSchedule\",\"key\":\"cisco.vk/device-maintenance\",\"value\":\"gnoi\"},{\"effect\":\"NoSchedule\",\"key\":\"topology.cisco.vk/uninitialized\",\"value\":\"true\"}],\"includeNamespaces\":[\"*\"],\"labels\":{\"provider\":\"cisco-apphosting\",\"type\":\"virtual-kubelet\"},\"mode\":\"enforce\",\"overrideGroups\":[],\"taints\":[],\"trustedUsers\":[\"system:serviceaccount:cvk-system:cisco-virtual-kubelet-controller\"],\"whenDown\":\"refuse-suspects\",\"workloadKinds\":[{\"group\":\"argoproj.io\",\"kind\":\"Rollout\",\"resource\":\"rollouts\",\"templatePath\":\"spec.template\"},{\"group\":\"keda.sh\",\"kind\":\"ScaledJob\",\"resource\":\"scaledjobs\",\"templatePath\":\"spec.jobTargetRef.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"CloneSet\",\"resource\":\"clonesets\",\"templatePath\":\"spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"StatefulSet\",\"resource\":\"statefulsets\",\"templatePath\":\"spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"DaemonSet\",\"resource\":\"daemonsets\",\"templatePath\":\"spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"BroadcastJob\",\"resource\":\"broadcastjobs\",\"templatePath\":\"spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"AdvancedCronJob\",\"resource\":\"advancedcronjobs\",\"templatePath\":\"spec.template.jobTemplate.spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"AdvancedCronJob\",\"resource\":\"advancedcronjobs\",\"templatePath\":\"spec.template.broadcastJobTemplate.spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"UnitedDeployment\",\"resource\":\"uniteddeployments\",\"templatePath\":\"spec.template.deploymentTemplate.spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"UnitedDeployment\",\"resource\":\"uniteddeployments\",\"templatePath\":\"spec.template.statefulSetTemplate.spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"UnitedDeployment\",\"resource\":\"uniteddeployments\",\"templatePath\":\"spec.template.advancedStatefulSetTemplate.spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"UnitedDeployment\",\"resource\":\"uniteddeployments\",\"templatePath\":\"spec.template.cloneSetTemplate.spec.template\"}]}"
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
    app.kubernetes.io/version: "0.2.0"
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
    resources: [events]
    verbs: [list, create, patch]
  - apiGroups: [""]
    resources: ["nodes","namespaces","pods","replicationcontrollers","limitranges","resourcequotas","serviceaccounts"]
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
  - apiGroups: ["apps.kruise.io"]
    resources: ["clonesets","statefulsets","daemonsets","broadcastjobs","advancedcronjobs","uniteddeployments"]
    verbs: [list]
  - apiGroups: ["argoproj.io"]
    resources: ["rollouts"]
    verbs: [list]
  - apiGroups: ["keda.sh"]
    resources: ["scaledjobs"]
    verbs: [list]
---
# Source: cvk-guard/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: cvk-guard-view-reports
  labels:
    app.kubernetes.io/name: cvk-guard
    app.kubernetes.io/version: "0.2.0"
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [openreports.io]
    resources: [reports]
    verbs: [get, list, watch]
---
# Source: cvk-guard/templates/rbac.yaml
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: cvk-guard
  labels:
    app.kubernetes.io/name: cvk-guard
    app.kubernetes.io/version: "0.2.0"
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
    app.kubernetes.io/version: "0.2.0"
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
    resources: [configmaps]
    resourceNames: [cvk-guard-audit-heads]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: ["cvk-guard-audit-00","cvk-guard-audit-01","cvk-guard-audit-02","cvk-guard-audit-03","cvk-guard-audit-04","cvk-guard-audit-05","cvk-guard-audit-06","cvk-guard-audit-07","cvk-guard-audit-08","cvk-guard-audit-09","cvk-guard-audit-10","cvk-guard-audit-11","cvk-guard-audit-12","cvk-guard-audit-13","cvk-guard-audit-14","cvk-guard-audit-15","cvk-guard-audit-16","cvk-guard-audit-17","cvk-guard-audit-18","cvk-guard-audit-19","cvk-guard-audit-20","cvk-guard-audit-21","cvk-guard-audit-22","cvk-guard-audit-23","cvk-guard-audit-24","cvk-guard-audit-25","cvk-guard-audit-26","cvk-guard-audit-27","cvk-guard-audit-28","cvk-guard-audit-29","cvk-guard-audit-30","cvk-guard-audit-31"]
    verbs: [get, create, patch]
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
    app.kubernetes.io/version: "0.2.0"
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
    app.kubernetes.io/version: "0.2.0"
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
    app.kubernetes.io/version: "0.2.0"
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
        app.kubernetes.io/version: 0.2.0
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
          image: "cvk-guard:0.2.0"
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
            - {name: CVK_GUARD_SECRETS_ROLE_NAMESPACE, value: "cvk-guard"}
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
    app.kubernetes.io/version: "0.2.0"
  annotations:
    cvk-guard.io/scope: "{\"absentLabels\":[\"kubernetes.io/os\",\"kubernetes.io/arch\"],\"excludeNamespaces\":[\"kube-system\",\"cvk-system\",\"cvk-guard\"],\"guardTaints\":[{\"effect\":\"NoSchedule\",\"key\":\"cisco.vk/device-maintenance\",\"value\":\"gnoi\"},{\"effect\":\"NoSchedule\",\"key\":\"topology.cisco.vk/uninitialized\",\"value\":\"true\"}],\"includeNamespaces\":[\"*\"],\"labels\":{\"provider\":\"cisco-apphosting\",\"type\":\"virtual-kubelet\"},\"mode\":\"enforce\",\"overrideGroups\":[],\"taints\":[],\"trustedUsers\":[\"system:serviceaccount:cvk-system:cisco-virtual-kubelet-controller\"],\"whenDown\":\"refuse-suspects\",\"workloadKinds\":[{\"group\":\"argoproj.io\",\"kind\":\"Rollout\",\"resource\":\"rollouts\",\"templatePath\":\"spec.template\"},{\"group\":\"keda.sh\",\"kind\":\"ScaledJob\",\"resource\":\"scaledjobs\",\"templatePath\":\"spec.jobTargetRef.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"CloneSet\",\"resource\":\"clonesets\",\"templatePath\":\"spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"StatefulSet\",\"resource\":\"statefulsets\",\"templatePath\":\"spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"DaemonSet\",\"resource\":\"daemonsets\",\"templatePath\":\"spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"BroadcastJob\",\"resource\":\"broadcastjobs\",\"templatePath\":\"spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"AdvancedCronJob\",\"resource\":\"advancedcronjobs\",\"templatePath\":\"spec.template.jobTemplate.spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"AdvancedCronJob\",\"resource\":\"advancedcronjobs\",\"templatePath\":\"spec.template.broadcastJobTemplate.spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"UnitedDeployment\",\"resource\":\"uniteddeployments\",\"templatePath\":\"spec.template.deploymentTemplate.spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"UnitedDeployment\",\"resource\":\"uniteddeployments\",\"templatePath\":\"spec.template.statefulSetTemplate.spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"UnitedDeployment\",\"resource\":\"uniteddeployments\",\"templatePath\":\"spec.template.advancedStatefulSetTemplate.spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"UnitedDeployment\",\"resource\":\"uniteddeployments\",\"templatePath\":\"spec.template.cloneSetTemplate.spec.template\"}]}"
    cvk-guard.io/rendered: "[{\"clientConfig\":{\"service\":{\"name\":\"cvk-guard\",\"namespace\":\"cvk-guard\",\"path\":\"/mutate\",\"port\":443}},\"failurePolicy\":\"Ignore\",\"matchConditions\":[{\"expression\":\"5f2bc1a81f5a\"},{\"expression\":\"704c806c417e\"},{\"expression\":\"27872add16ed\"},{\"expression\":\"8673536041e3\"},{\"expression\":\"75e89ca2e666\"},{\"expression\":\"dd1672d8b5d8\"}],\"name\":\"inject-open.cvk-guard.io\",\"namespaceSelector\":{\"matchExpressions\":[{\"key\":\"kubernetes.io/metadata.name\",\"operator\":\"NotIn\",\"values\":[\"kube-system\",\"cvk-system\",\"cvk-guard\"]}]},\"reinvocationPolicy\":\"IfNeeded\",\"rules\":[{\"apiGroups\":[\"apps\"],\"apiVersions\":[\"v1\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"deployments\",\"replicasets\"]}]},{\"clientConfig\":{\"service\":{\"name\":\"cvk-guard\",\"namespace\":\"cvk-guard\",\"path\":\"/mutate\",\"port\":443}},\"failurePolicy\":\"Fail\",\"matchConditions\":[{\"expression\":\"5f2bc1a81f5a\"},{\"expression\":\"704c806c417e\"},{\"expression\":\"27872add16ed\"},{\"expression\":\"8673536041e3\"},{\"expression\":\"dd1672d8b5d8\"},{\"expression\":\"45cbb0bf7c15\"}],\"name\":\"inject.cvk-guard.io\",\"namespaceSelector\":{\"matchExpressions\":[{\"key\":\"kubernetes.io/metadata.name\",\"operator\":\"NotIn\",\"values\":[\"kube-system\",\"cvk-system\",\"cvk-guard\"]}]},\"reinvocationPolicy\":\"IfNeeded\",\"rules\":[{\"apiGroups\":[\"apps\"],\"apiVersions\":[\"v1\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"deployments\",\"replicasets\"]}]}]"
webhooks:
  -
    name: inject-open.cvk-guard.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service:
        name: cvk-guard
        namespace: "cvk-guard"
        port: 443
        path: /mutate
    rules:
      - {"apiGroups":["apps"],"apiVersions":["v1"],"operations":["CREATE","UPDATE"],"resources":["deployments","replicasets"]}
    matchConditions:
      - name: changes-the-template
        expression: |-
          !(request.operation == "UPDATE") || (request.kind.kind in ["Pod"] ? (dyn(object).spec.?nodeSelector != dyn(oldObject).spec.?nodeSelector || dyn(object).spec.?affinity != dyn(oldObject).spec.?affinity || dyn(object).spec.?tolerations != dyn(oldObject).spec.?tolerations) : request.kind.kind in ["CronJob"] ? dyn(object).spec.jobTemplate.spec.?template != dyn(oldObject).spec.jobTemplate.spec.?template : dyn(object).spec.?template != dyn(oldObject).spec.?template)
      - name: not-excluded-namespace
        expression: |-
          !(!request.namespace.matches("^(?s:.*)$") || request.namespace.matches("^(?s:kube-system|cvk-system|cvk-guard)$"))
      - name: not-kubernetes-controller
        expression: |-
          !(request.userInfo.username in ["system:kube-controller-manager", "system:serviceaccount:kube-system:cronjob-controller", "system:serviceaccount:kube-system:daemon-set-controller", "system:serviceaccount:kube-system:deployment-controller", "system:serviceaccount:kube-system:horizontal-pod-autoscaler", "system:serviceaccount:kube-system:job-controller", "system:serviceaccount:kube-system:replicaset-controller", "system:serviceaccount:kube-system:replication-controller", "system:serviceaccount:kube-system:statefulset-controller"])
      - name: not-off-device
        expression: |-
          (![(request.kind.kind in ["Pod"] ? dyn(object).spec : request.kind.kind in ["CronJob"] ? dyn(object).spec.jobTemplate.spec.template.spec : dyn(object).spec.template.spec)].map(pod, pod.?nodeName.orValue("") == "" && (!(pod.?nodeName.orValue("") != "" && !(request.kind.kind == "Pod" && request.operation == "UPDATE")) && pod.?schedulerName.orValue("") in ["", "default-scheduler"] && ((dyn(["kubernetes.io/os","kubernetes.io/arch"]).exists(k, k in pod.?nodeSelector.orValue({})) || dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"}).exists(k, pod.?nodeSelector[?k].orValue(dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[k]) != dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[k])) || size(pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])) <= 32 && pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([]).all(term, size(term.?matchExpressions.orValue([])) <= 32) && size(pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])) > 0 && pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([]).all(term, term.?matchExpressions.orValue([]).exists(e, e.key in dyn(["kubernetes.io/os","kubernetes.io/arch"]) && e.operator in ["Exists", "Gt", "In", "Lt"] || e.key in dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"}) && ![dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[e.key]].exists(v, (e.operator == "Exists" || e.operator == "In" && v in e.?values.orValue([]) || e.operator == "NotIn" && !(v in e.?values.orValue([])) || e.operator in ["Gt", "Lt"] && v.matches("^[+-]?[0-9]{1,18}$") && e.values[0].matches("^[+-]?[0-9]{1,18}$") && (e.operator == "Gt" ? int(v) > int(e.values[0]) : int(v) < int(e.values[0])))) && !(e.operator in ["Gt", "Lt"] && [string(dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[e.key]), string(e.values[0])].exists(n, n.matches("[0-9]{19}"))))) || size(pod.?tolerations.orValue([])) <= 1000 && !has(pod.runtimeClassName) && dyn([]).exists(taint, taint.effect != "PreferNoSchedule" && !taint.key.startsWith("node.kubernetes.io/") && !pod.?tolerations.orValue([]).exists(t, ((t.?effect.orValue("") in ["", string(taint.effect)] && t.?key.orValue("") in ["", string(taint.key)] && (t.?operator.orValue("") == "Exists" || t.?operator.orValue("") in ["", "Equal"] && t.?value.orValue("") == taint.?value.orValue(""))) || (t.?operator.orValue("") in ["Gt", "Lt"] && t.?key.orValue("") in ["", string(taint.key)])))))))[0] || ([object, oldObject].exists(o, o != null && o.metadata.?annotations[?"cvk-guard.io/injected"].hasValue()) && [object, oldObject].exists(o, o != null && o.spec.template.metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("") == "true")))
      - name: not-suspect
        expression: |-
          !(((request.operation == "UPDATE" && request.kind.kind in ["Deployment", "ReplicaSet"] && (object.metadata.?annotations[?"cvk-guard.io/injected"].hasValue() || oldObject.metadata.?annotations[?"cvk-guard.io/injected"].hasValue()) && (request.kind.kind in ["Pod"] ? dyn(oldObject).?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") : request.kind.kind in ["CronJob"] ? dyn(oldObject).spec.jobTemplate.spec.template.?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") : dyn(oldObject).spec.template.?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false")) == "true") && (request.kind.kind in ["Pod"] ? dyn(object).?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") : request.kind.kind in ["CronJob"] ? dyn(object).spec.jobTemplate.spec.template.?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") : dyn(object).spec.template.?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false")) != "true" && object.metadata.?annotations[?"cvk-guard.io/injected"].orValue("") != "withdrawn"))
      - name: not-trusted-user
        expression: |-
          !(request.userInfo.username.matches("^(?s:system:serviceaccount:cvk-system:cisco-virtual-kubelet-controller)$"))
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","cvk-system","cvk-guard"]
    reinvocationPolicy: IfNeeded
  -
    name: inject.cvk-guard.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 5
    clientConfig:
      service:
        name: cvk-guard
        namespace: "cvk-guard"
        port: 443
        path: /mutate
    rules:
      - {"apiGroups":["apps"],"apiVersions":["v1"],"operations":["CREATE","UPDATE"],"resources":["deployments","replicasets"]}
    matchConditions:
      - name: changes-the-template
        expression: |-
          !(request.operation == "UPDATE") || (request.kind.kind in ["Pod"] ? (dyn(object).spec.?nodeSelector != dyn(oldObject).spec.?nodeSelector || dyn(object).spec.?affinity != dyn(oldObject).spec.?affinity || dyn(object).spec.?tolerations != dyn(oldObject).spec.?tolerations) : request.kind.kind in ["CronJob"] ? dyn(object).spec.jobTemplate.spec.?template != dyn(oldObject).spec.jobTemplate.spec.?template : dyn(object).spec.?template != dyn(oldObject).spec.?template)
      - name: not-excluded-namespace
        expression: |-
          !(!request.namespace.matches("^(?s:.*)$") || request.namespace.matches("^(?s:kube-system|cvk-system|cvk-guard)$"))
      - name: not-kubernetes-controller
        expression: |-
          !(request.userInfo.username in ["system:kube-controller-manager", "system:serviceaccount:kube-system:cronjob-controller", "system:serviceaccount:kube-system:daemon-set-controller", "system:serviceaccount:kube-system:deployment-controller", "system:serviceaccount:kube-system:horizontal-pod-autoscaler", "system:serviceaccount:kube-system:job-controller", "system:serviceaccount:kube-system:replicaset-controller", "system:serviceaccount:kube-system:replication-controller", "system:serviceaccount:kube-system:statefulset-controller"])
      - name: not-off-device
        expression: |-
          (![(request.kind.kind in ["Pod"] ? dyn(object).spec : request.kind.kind in ["CronJob"] ? dyn(object).spec.jobTemplate.spec.template.spec : dyn(object).spec.template.spec)].map(pod, pod.?nodeName.orValue("") == "" && (!(pod.?nodeName.orValue("") != "" && !(request.kind.kind == "Pod" && request.operation == "UPDATE")) && pod.?schedulerName.orValue("") in ["", "default-scheduler"] && ((dyn(["kubernetes.io/os","kubernetes.io/arch"]).exists(k, k in pod.?nodeSelector.orValue({})) || dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"}).exists(k, pod.?nodeSelector[?k].orValue(dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[k]) != dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[k])) || size(pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])) <= 32 && pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([]).all(term, size(term.?matchExpressions.orValue([])) <= 32) && size(pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])) > 0 && pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([]).all(term, term.?matchExpressions.orValue([]).exists(e, e.key in dyn(["kubernetes.io/os","kubernetes.io/arch"]) && e.operator in ["Exists", "Gt", "In", "Lt"] || e.key in dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"}) && ![dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[e.key]].exists(v, (e.operator == "Exists" || e.operator == "In" && v in e.?values.orValue([]) || e.operator == "NotIn" && !(v in e.?values.orValue([])) || e.operator in ["Gt", "Lt"] && v.matches("^[+-]?[0-9]{1,18}$") && e.values[0].matches("^[+-]?[0-9]{1,18}$") && (e.operator == "Gt" ? int(v) > int(e.values[0]) : int(v) < int(e.values[0])))) && !(e.operator in ["Gt", "Lt"] && [string(dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[e.key]), string(e.values[0])].exists(n, n.matches("[0-9]{19}"))))) || size(pod.?tolerations.orValue([])) <= 1000 && !has(pod.runtimeClassName) && dyn([]).exists(taint, taint.effect != "PreferNoSchedule" && !taint.key.startsWith("node.kubernetes.io/") && !pod.?tolerations.orValue([]).exists(t, ((t.?effect.orValue("") in ["", string(taint.effect)] && t.?key.orValue("") in ["", string(taint.key)] && (t.?operator.orValue("") == "Exists" || t.?operator.orValue("") in ["", "Equal"] && t.?value.orValue("") == taint.?value.orValue(""))) || (t.?operator.orValue("") in ["Gt", "Lt"] && t.?key.orValue("") in ["", string(taint.key)])))))))[0] || ([object, oldObject].exists(o, o != null && o.metadata.?annotations[?"cvk-guard.io/injected"].hasValue()) && [object, oldObject].exists(o, o != null && o.spec.template.metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("") == "true")))
      - name: not-trusted-user
        expression: |-
          !(request.userInfo.username.matches("^(?s:system:serviceaccount:cvk-system:cisco-virtual-kubelet-controller)$"))
      - name: suspect
        expression: |-
          ((request.operation == "UPDATE" && request.kind.kind in ["Deployment", "ReplicaSet"] && (object.metadata.?annotations[?"cvk-guard.io/injected"].hasValue() || oldObject.metadata.?annotations[?"cvk-guard.io/injected"].hasValue()) && (request.kind.kind in ["Pod"] ? dyn(oldObject).?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") : request.kind.kind in ["CronJob"] ? dyn(oldObject).spec.jobTemplate.spec.template.?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") : dyn(oldObject).spec.template.?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false")) == "true") && (request.kind.kind in ["Pod"] ? dyn(object).?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") : request.kind.kind in ["CronJob"] ? dyn(object).spec.jobTemplate.spec.template.?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") : dyn(object).spec.template.?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false")) != "true" && object.metadata.?annotations[?"cvk-guard.io/injected"].orValue("") != "withdrawn")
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
    app.kubernetes.io/version: "0.2.0"
  annotations:
    cvk-guard.io/scope: "{\"absentLabels\":[\"kubernetes.io/os\",\"kubernetes.io/arch\"],\"excludeNamespaces\":[\"kube-system\",\"cvk-system\",\"cvk-guard\"],\"guardTaints\":[{\"effect\":\"NoSchedule\",\"key\":\"cisco.vk/device-maintenance\",\"value\":\"gnoi\"},{\"effect\":\"NoSchedule\",\"key\":\"topology.cisco.vk/uninitialized\",\"value\":\"true\"}],\"includeNamespaces\":[\"*\"],\"labels\":{\"provider\":\"cisco-apphosting\",\"type\":\"virtual-kubelet\"},\"mode\":\"enforce\",\"overrideGroups\":[],\"taints\":[],\"trustedUsers\":[\"system:serviceaccount:cvk-system:cisco-virtual-kubelet-controller\"],\"whenDown\":\"refuse-suspects\",\"workloadKinds\":[{\"group\":\"argoproj.io\",\"kind\":\"Rollout\",\"resource\":\"rollouts\",\"templatePath\":\"spec.template\"},{\"group\":\"keda.sh\",\"kind\":\"ScaledJob\",\"resource\":\"scaledjobs\",\"templatePath\":\"spec.jobTargetRef.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"CloneSet\",\"resource\":\"clonesets\",\"templatePath\":\"spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"StatefulSet\",\"resource\":\"statefulsets\",\"templatePath\":\"spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"DaemonSet\",\"resource\":\"daemonsets\",\"templatePath\":\"spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"BroadcastJob\",\"resource\":\"broadcastjobs\",\"templatePath\":\"spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"AdvancedCronJob\",\"resource\":\"advancedcronjobs\",\"templatePath\":\"spec.template.jobTemplate.spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"AdvancedCronJob\",\"resource\":\"advancedcronjobs\",\"templatePath\":\"spec.template.broadcastJobTemplate.spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"UnitedDeployment\",\"resource\":\"uniteddeployments\",\"templatePath\":\"spec.template.deploymentTemplate.spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"UnitedDeployment\",\"resource\":\"uniteddeployments\",\"templatePath\":\"spec.template.statefulSetTemplate.spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"UnitedDeployment\",\"resource\":\"uniteddeployments\",\"templatePath\":\"spec.template.advancedStatefulSetTemplate.spec.template\"},{\"group\":\"apps.kruise.io\",\"kind\":\"UnitedDeployment\",\"resource\":\"uniteddeployments\",\"templatePath\":\"spec.template.cloneSetTemplate.spec.template\"}]}"
    cvk-guard.io/rendered: "[{\"clientConfig\":{\"service\":{\"name\":\"cvk-guard\",\"namespace\":\"cvk-guard\",\"path\":\"/validate\",\"port\":443}},\"failurePolicy\":\"Ignore\",\"matchConditions\":[{\"expression\":\"b096ef2c7b5f\"},{\"expression\":\"704c806c417e\"},{\"expression\":\"27872add16ed\"},{\"expression\":\"18f23dc013e4\"},{\"expression\":\"862ffe6a203c\"},{\"expression\":\"a5e9f322b33b\"},{\"expression\":\"dd1672d8b5d8\"}],\"name\":\"workloads-open.cvk-guard.io\",\"namespaceSelector\":{\"matchExpressions\":[{\"key\":\"kubernetes.io/metadata.name\",\"operator\":\"NotIn\",\"values\":[\"kube-system\",\"cvk-system\",\"cvk-guard\"]}]},\"rules\":[{\"apiGroups\":[\"\"],\"apiVersions\":[\"v1\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"pods\",\"replicationcontrollers\"]},{\"apiGroups\":[\"apps\"],\"apiVersions\":[\"v1\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"deployments\",\"replicasets\",\"statefulsets\",\"daemonsets\"]},{\"apiGroups\":[\"batch\"],\"apiVersions\":[\"v1\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"jobs\",\"cronjobs\"]},{\"apiGroups\":[\"policy\"],\"apiVersions\":[\"v1\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"poddisruptionbudgets\"]}]},{\"clientConfig\":{\"service\":{\"name\":\"cvk-guard\",\"namespace\":\"cvk-guard\",\"path\":\"/validate\",\"port\":443}},\"failurePolicy\":\"Fail\",\"matchConditions\":[{\"expression\":\"b096ef2c7b5f\"},{\"expression\":\"704c806c417e\"},{\"expression\":\"27872add16ed\"},{\"expression\":\"18f23dc013e4\"},{\"expression\":\"862ffe6a203c\"},{\"expression\":\"dd1672d8b5d8\"},{\"expression\":\"e3ab30fe1712\"}],\"name\":\"workloads.cvk-guard.io\",\"namespaceSelector\":{\"matchExpressions\":[{\"key\":\"kubernetes.io/metadata.name\",\"operator\":\"NotIn\",\"values\":[\"kube-system\",\"cvk-system\",\"cvk-guard\"]}]},\"rules\":[{\"apiGroups\":[\"\"],\"apiVersions\":[\"v1\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"pods\",\"replicationcontrollers\"]},{\"apiGroups\":[\"apps\"],\"apiVersions\":[\"v1\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"deployments\",\"replicasets\",\"statefulsets\",\"daemonsets\"]},{\"apiGroups\":[\"batch\"],\"apiVersions\":[\"v1\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"jobs\",\"cronjobs\"]},{\"apiGroups\":[\"policy\"],\"apiVersions\":[\"v1\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"poddisruptionbudgets\"]}]},{\"clientConfig\":{\"service\":{\"name\":\"cvk-guard\",\"namespace\":\"cvk-guard\",\"path\":\"/validate\",\"port\":443}},\"failurePolicy\":\"Ignore\",\"matchConditions\":[{\"expression\":\"408162e7caf7\"},{\"expression\":\"704c806c417e\"},{\"expression\":\"27872add16ed\"},{\"expression\":\"45584978e6a9\"},{\"expression\":\"db50cc51d314\"},{\"expression\":\"dd1672d8b5d8\"}],\"name\":\"custom-workloads-open.cvk-guard.io\",\"namespaceSelector\":{\"matchExpressions\":[{\"key\":\"kubernetes.io/metadata.name\",\"operator\":\"NotIn\",\"values\":[\"kube-system\",\"cvk-system\",\"cvk-guard\"]}]},\"rules\":[{\"apiGroups\":[\"apps.kruise.io\"],\"apiVersions\":[\"*\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"clonesets\",\"statefulsets\",\"daemonsets\",\"broadcastjobs\",\"advancedcronjobs\",\"uniteddeployments\"],\"scope\":\"Namespaced\"},{\"apiGroups\":[\"argoproj.io\"],\"apiVersions\":[\"*\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"rollouts\"],\"scope\":\"Namespaced\"},{\"apiGroups\":[\"keda.sh\"],\"apiVersions\":[\"*\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"scaledjobs\"],\"scope\":\"Namespaced\"}]},{\"clientConfig\":{\"service\":{\"name\":\"cvk-guard\",\"namespace\":\"cvk-guard\",\"path\":\"/validate\",\"port\":443}},\"failurePolicy\":\"Fail\",\"matchConditions\":[{\"expression\":\"408162e7caf7\"},{\"expression\":\"704c806c417e\"},{\"expression\":\"27872add16ed\"},{\"expression\":\"45584978e6a9\"},{\"expression\":\"dd1672d8b5d8\"},{\"expression\":\"a9ee34bfff37\"}],\"name\":\"custom-workloads.cvk-guard.io\",\"namespaceSelector\":{\"matchExpressions\":[{\"key\":\"kubernetes.io/metadata.name\",\"operator\":\"NotIn\",\"values\":[\"kube-system\",\"cvk-system\",\"cvk-guard\"]}]},\"rules\":[{\"apiGroups\":[\"apps.kruise.io\"],\"apiVersions\":[\"*\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"clonesets\",\"statefulsets\",\"daemonsets\",\"broadcastjobs\",\"advancedcronjobs\",\"uniteddeployments\"],\"scope\":\"Namespaced\"},{\"apiGroups\":[\"argoproj.io\"],\"apiVersions\":[\"*\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"rollouts\"],\"scope\":\"Namespaced\"},{\"apiGroups\":[\"keda.sh\"],\"apiVersions\":[\"*\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"scaledjobs\"],\"scope\":\"Namespaced\"}]},{\"clientConfig\":{\"service\":{\"name\":\"cvk-guard\",\"namespace\":\"cvk-guard\",\"path\":\"/validate\",\"port\":443}},\"failurePolicy\":\"Ignore\",\"matchConditions\":[{\"expression\":\"c8ab8aac3054\"},{\"expression\":\"b75bffff5fd4\"},{\"expression\":\"21b2be2d9711\"},{\"expression\":\"dd1672d8b5d8\"}],\"name\":\"devices-open.cvk-guard.io\",\"rules\":[{\"apiGroups\":[\"ops.cisco.vk\"],\"apiVersions\":[\"*\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"iosxesoftwareupgrades\",\"iosxeoperationalactions\"]}]},{\"clientConfig\":{\"service\":{\"name\":\"cvk-guard\",\"namespace\":\"cvk-guard\",\"path\":\"/validate\",\"port\":443}},\"failurePolicy\":\"Fail\",\"matchConditions\":[{\"expression\":\"c8ab8aac3054\"},{\"expression\":\"b75bffff5fd4\"},{\"expression\":\"dd1672d8b5d8\"},{\"expression\":\"3dbcedaefc8a\"}],\"name\":\"devices.cvk-guard.io\",\"rules\":[{\"apiGroups\":[\"ops.cisco.vk\"],\"apiVersions\":[\"*\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"iosxesoftwareupgrades\",\"iosxeoperationalactions\"]}]},{\"clientConfig\":{\"service\":{\"name\":\"cvk-guard\",\"namespace\":\"cvk-guard\",\"path\":\"/validate\",\"port\":443}},\"failurePolicy\":\"Ignore\",\"matchConditions\":[{\"expression\":\"c6eaea0b84e5\"}],\"name\":\"fence.cvk-guard.io\",\"namespaceSelector\":{\"matchExpressions\":[{\"key\":\"kubernetes.io/metadata.name\",\"operator\":\"NotIn\",\"values\":[\"cvk-guard\"]}]},\"rules\":[{\"apiGroups\":[\"\"],\"apiVersions\":[\"v1\"],\"operations\":[\"CREATE\"],\"resources\":[\"pods\",\"pods/binding\",\"bindings\"]}]},{\"clientConfig\":{\"service\":{\"name\":\"cvk-guard\",\"namespace\":\"cvk-guard\",\"path\":\"/validate\",\"port\":443}},\"failurePolicy\":\"Ignore\",\"matchConditions\":[{\"expression\":\"098491fe4615\"},{\"expression\":\"01c3729018ff\"},{\"expression\":\"d44a046780c8\"},{\"expression\":\"27872add16ed\"},{\"expression\":\"dd1672d8b5d8\"}],\"name\":\"advice.cvk-guard.io\",\"rules\":[{\"apiGroups\":[\"apps\"],\"apiVersions\":[\"v1\"],\"operations\":[\"UPDATE\"],\"resources\":[\"deployments\",\"deployments/scale\",\"replicasets\",\"replicasets/scale\"]},{\"apiGroups\":[\"autoscaling\"],\"apiVersions\":[\"v2\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"horizontalpodautoscalers\"]},{\"apiGroups\":[\"ops.cisco.vk\"],\"apiVersions\":[\"*\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"iosxesoftwarerollouts\"]},{\"apiGroups\":[\"policy\"],\"apiVersions\":[\"v1\"],\"operations\":[\"DELETE\"],\"resources\":[\"poddisruptionbudgets\"]}]},{\"clientConfig\":{\"service\":{\"name\":\"cvk-guard\",\"namespace\":\"cvk-guard\",\"path\":\"/validate\",\"port\":443}},\"failurePolicy\":\"Ignore\",\"matchConditions\":[{\"expression\":\"168093fe93bb\"},{\"expression\":\"4c6ab44194a7\"},{\"expression\":\"704c806c417e\"},{\"expression\":\"27872add16ed\"},{\"expression\":\"dd1672d8b5d8\"}],\"name\":\"dry-run.cvk-guard.io\",\"rules\":[{\"apiGroups\":[\"\"],\"apiVersions\":[\"v1\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"pods\",\"replicationcontrollers\"]},{\"apiGroups\":[\"apps\"],\"apiVersions\":[\"v1\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"deployments\",\"replicasets\",\"statefulsets\",\"daemonsets\"]},{\"apiGroups\":[\"batch\"],\"apiVersions\":[\"v1\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"jobs\",\"cronjobs\"]},{\"apiGroups\":[\"policy\"],\"apiVersions\":[\"v1\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"poddisruptionbudgets\"]},{\"apiGroups\":[\"apps.kruise.io\"],\"apiVersions\":[\"*\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"clonesets\",\"statefulsets\",\"daemonsets\",\"broadcastjobs\",\"advancedcronjobs\",\"uniteddeployments\"],\"scope\":\"Namespaced\"},{\"apiGroups\":[\"argoproj.io\"],\"apiVersions\":[\"*\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"rollouts\"],\"scope\":\"Namespaced\"},{\"apiGroups\":[\"keda.sh\"],\"apiVersions\":[\"*\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"scaledjobs\"],\"scope\":\"Namespaced\"}]},{\"clientConfig\":{\"service\":{\"name\":\"cvk-guard\",\"namespace\":\"cvk-guard\",\"path\":\"/validate\",\"port\":443}},\"failurePolicy\":\"Ignore\",\"matchConditions\":[{\"expression\":\"b8e453f27249\"}],\"name\":\"policy.cvk-guard.io\",\"namespaceSelector\":{\"matchLabels\":{\"kubernetes.io/metadata.name\":\"cvk-guard\"}},\"rules\":[{\"apiGroups\":[\"\"],\"apiVersions\":[\"v1\"],\"operations\":[\"CREATE\",\"UPDATE\"],\"resources\":[\"configmaps\"]}]}]"
webhooks:
  -
    name: workloads-open.cvk-guard.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service:
        name: cvk-guard
        namespace: "cvk-guard"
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
          request.kind.kind == "PodDisruptionBudget" ? (!(request.operation == "UPDATE") || object.?spec != oldObject.?spec) : (!(request.operation == "UPDATE") || (request.kind.kind in ["Pod"] ? (dyn(object).spec.?nodeSelector != dyn(oldObject).spec.?nodeSelector || dyn(object).spec.?affinity != dyn(oldObject).spec.?affinity || dyn(object).spec.?tolerations != dyn(oldObject).spec.?tolerations) : request.kind.kind in ["CronJob"] ? dyn(object).spec.jobTemplate.spec.?template != dyn(oldObject).spec.jobTemplate.spec.?template : dyn(object).spec.?template != dyn(oldObject).spec.?template)) || (request.kind.kind == "Deployment" && object.metadata.?annotations[?"deprecated.deployment.rollback.to"].hasValue() && (!(request.operation == "UPDATE") || object.metadata.?annotations[?"deprecated.deployment.rollback.to"] != oldObject.metadata.?annotations[?"deprecated.deployment.rollback.to"] || oldObject.spec.?paused.orValue(false) && !object.spec.?paused.orValue(false)))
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
          ((request.userInfo.username in ["system:kube-controller-manager", "system:serviceaccount:kube-system:cronjob-controller", "system:serviceaccount:kube-system:daemon-set-controller", "system:serviceaccount:kube-system:deployment-controller", "system:serviceaccount:kube-system:horizontal-pod-autoscaler", "system:serviceaccount:kube-system:job-controller", "system:serviceaccount:kube-system:replicaset-controller", "system:serviceaccount:kube-system:replication-controller", "system:serviceaccount:kube-system:statefulset-controller"]) || request.kind.kind == "PodDisruptionBudget" || ![(request.kind.kind in ["Pod"] ? dyn(object).spec : request.kind.kind in ["CronJob"] ? dyn(object).spec.jobTemplate.spec.template.spec : dyn(object).spec.template.spec)].map(pod, pod.?nodeName.orValue("") == "" && (!(pod.?nodeName.orValue("") != "" && !(request.kind.kind == "Pod" && request.operation == "UPDATE")) && pod.?schedulerName.orValue("") in ["", "default-scheduler"] && ((dyn(["kubernetes.io/os","kubernetes.io/arch"]).exists(k, k in pod.?nodeSelector.orValue({})) || dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"}).exists(k, pod.?nodeSelector[?k].orValue(dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[k]) != dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[k])) || size(pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])) <= 32 && pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([]).all(term, size(term.?matchExpressions.orValue([])) <= 32) && size(pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])) > 0 && pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([]).all(term, term.?matchExpressions.orValue([]).exists(e, e.key in dyn(["kubernetes.io/os","kubernetes.io/arch"]) && e.operator in ["Exists", "Gt", "In", "Lt"] || e.key in dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"}) && ![dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[e.key]].exists(v, (e.operator == "Exists" || e.operator == "In" && v in e.?values.orValue([]) || e.operator == "NotIn" && !(v in e.?values.orValue([])) || e.operator in ["Gt", "Lt"] && v.matches("^[+-]?[0-9]{1,18}$") && e.values[0].matches("^[+-]?[0-9]{1,18}$") && (e.operator == "Gt" ? int(v) > int(e.values[0]) : int(v) < int(e.values[0])))) && !(e.operator in ["Gt", "Lt"] && [string(dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[e.key]), string(e.values[0])].exists(n, n.matches("[0-9]{19}"))))) || size(pod.?tolerations.orValue([])) <= 1000 && !has(pod.runtimeClassName) && dyn([]).exists(taint, taint.effect != "PreferNoSchedule" && !taint.key.startsWith("node.kubernetes.io/") && !pod.?tolerations.orValue([]).exists(t, ((t.?effect.orValue("") in ["", string(taint.effect)] && t.?key.orValue("") in ["", string(taint.key)] && (t.?operator.orValue("") == "Exists" || t.?operator.orValue("") in ["", "Equal"] && t.?value.orValue("") == taint.?value.orValue(""))) || (t.?operator.orValue("") in ["Gt", "Lt"] && t.?key.orValue("") in ["", string(taint.key)])))))))[0] || (request.kind.kind == "Deployment" && object.metadata.?annotations[?"deprecated.deployment.rollback.to"].hasValue() && (!(request.operation == "UPDATE") || object.metadata.?annotations[?"deprecated.deployment.rollback.to"] != oldObject.metadata.?annotations[?"deprecated.deployment.rollback.to"] || oldObject.spec.?paused.orValue(false) && !object.spec.?paused.orValue(false))))
      - name: not-suspect
        expression: |-
          !((request.userInfo.username in ["system:kube-controller-manager", "system:serviceaccount:kube-system:cronjob-controller", "system:serviceaccount:kube-system:daemon-set-controller", "system:serviceaccount:kube-system:deployment-controller", "system:serviceaccount:kube-system:horizontal-pod-autoscaler", "system:serviceaccount:kube-system:job-controller", "system:serviceaccount:kube-system:replicaset-controller", "system:serviceaccount:kube-system:replication-controller", "system:serviceaccount:kube-system:statefulset-controller"]) || (request.kind.kind == "PodDisruptionBudget" ? (has(object.spec.maxUnavailable) ? string(object.spec.maxUnavailable).matches("^0+%?$") : string(object.spec.?minAvailable.orValue("100%")).matches("^0*100%$")) : ((request.kind.kind == "Deployment" && object.metadata.?annotations[?"deprecated.deployment.rollback.to"].hasValue() && (!(request.operation == "UPDATE") || object.metadata.?annotations[?"deprecated.deployment.rollback.to"] != oldObject.metadata.?annotations[?"deprecated.deployment.rollback.to"] || oldObject.spec.?paused.orValue(false) && !object.spec.?paused.orValue(false))) || [(request.kind.kind in ["Pod"] ? dyn(object).spec : request.kind.kind in ["CronJob"] ? dyn(object).spec.jobTemplate.spec.template.spec : dyn(object).spec.template.spec)].map(pod, ((size(pod.?tolerations.orValue([])) > 1000 || size(pod.?volumes.orValue([])) > 1000 || size(pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])) > 256) || (size(pod.?schedulerName.orValue("") in ["", "default-scheduler"] || pod.schedulerName in dyn([]) ? [] : [pod.schedulerName]) > 0 || size((pod.?nodeName.orValue("") != "" && !(request.kind.kind == "Pod" && request.operation == "UPDATE")) ? [pod.nodeName] : []) > 0 || size(pod.?tolerations.orValue([]).filter(t, dyn([{"effect":"NoSchedule","key":"cisco.vk/device-maintenance","value":"gnoi"},{"effect":"NoSchedule","key":"topology.cisco.vk/uninitialized","value":"true"}]).exists(taint, (t.?effect.orValue("") in ["", string(taint.effect)] && t.?key.orValue("") in ["", string(taint.key)] && (t.?operator.orValue("") == "Exists" || t.?operator.orValue("") in ["", "Equal"] && t.?value.orValue("") == taint.?value.orValue(""))))).map(t, [t.?key.orValue(""), t.?operator.orValue("Equal"), t.?value.orValue(""), t.?effect.orValue("")]).filter(m, !(request.kind.kind == "Pod" && m in [["node.kubernetes.io/not-ready", "Exists", "", "NoExecute"], ["node.kubernetes.io/unreachable", "Exists", "", "NoExecute"], ["node.kubernetes.io/disk-pressure", "Exists", "", "NoSchedule"], ["node.kubernetes.io/memory-pressure", "Exists", "", "NoSchedule"], ["node.kubernetes.io/pid-pressure", "Exists", "", "NoSchedule"], ["node.kubernetes.io/unschedulable", "Exists", "", "NoSchedule"], ["node.kubernetes.io/network-unavailable", "Exists", "", "NoSchedule"]]))) > 0 || size(pod.?affinity.?podAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue([]).map(t, [dyn("podAffinity"), dyn(t)]) + pod.?affinity.?podAntiAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue([]).map(t, [dyn("podAntiAffinity"), dyn(t)])) > 0 || pod.?tolerations.orValue([]).exists(t, dyn([{"effect":"NoSchedule","key":"cisco.vk/device-maintenance","value":"gnoi"},{"effect":"NoSchedule","key":"topology.cisco.vk/uninitialized","value":"true"}]).exists(taint, (t.?operator.orValue("") in ["Gt", "Lt"] && t.?key.orValue("") in ["", string(taint.key)]))) || pod.?runtimeClassName.orValue("") != "" && (!(request.kind.kind == "Pod") || request.operation == "UPDATE")) || ((!(request.kind.kind == "Pod") && size(object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false))) == 0 || (request.operation == "UPDATE" && request.kind.kind in ["Deployment", "ReplicaSet"] && (object.metadata.?annotations[?"cvk-guard.io/injected"].hasValue() || oldObject.metadata.?annotations[?"cvk-guard.io/injected"].hasValue()) && (request.kind.kind in ["Pod"] ? dyn(oldObject).?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") : request.kind.kind in ["CronJob"] ? dyn(oldObject).spec.jobTemplate.spec.template.?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") : dyn(oldObject).spec.template.?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false")) == "true")) && [(request.kind.kind in ["Pod"] ? dyn(object).?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") : request.kind.kind in ["CronJob"] ? dyn(object).spec.jobTemplate.spec.template.?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") : dyn(object).spec.template.?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false"))].exists(claim, claim != "false" && (claim != "true" || (!(request.kind.kind == "Deployment" || request.kind.kind in ["Deployment", "ReplicaSet"] && size(object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false))) == 0 || request.kind.kind == "Pod" && object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false)).exists(o, o.apiVersion == "apps/v1" && o.kind == "ReplicaSet") || request.kind.kind == "ReplicaSet" && object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false)).exists(o, o.apiVersion == "apps/v1" && o.kind == "Deployment")) || has(pod.schedulingGroup) || [dyn({"key": "cisco.vk/device-maintenance", "value": "gnoi", "effect": "NoSchedule"})].exists(taint, pod.?tolerations.orValue([]).exists(t, (t.?effect.orValue("") in ["", string(taint.effect)] && t.?key.orValue("") in ["", string(taint.key)] && (t.?operator.orValue("") == "Exists" || t.?operator.orValue("") in ["", "Equal"] && t.?value.orValue("") == taint.?value.orValue(""))) || (t.?operator.orValue("") in ["Gt", "Lt"] && t.?key.orValue("") in ["", string(taint.key)]))) || pod.?volumes.orValue([]).exists(v, (!has(v.configMap) && !has(v.downwardAPI) && !has(v.projected) && !has(v.secret))))))) || ((request.operation == "UPDATE" && request.kind.kind in ["Deployment", "ReplicaSet"] && (object.metadata.?annotations[?"cvk-guard.io/injected"].hasValue() || oldObject.metadata.?annotations[?"cvk-guard.io/injected"].hasValue()) && (request.kind.kind in ["Pod"] ? dyn(oldObject).?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") : request.kind.kind in ["CronJob"] ? dyn(oldObject).spec.jobTemplate.spec.template.?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") : dyn(oldObject).spec.template.?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false")) == "true") && ((request.kind.kind in ["Pod"] ? dyn(object).?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") : request.kind.kind in ["CronJob"] ? dyn(object).spec.jobTemplate.spec.template.?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") : dyn(object).spec.template.?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false")) != "true" || (pod.?topologySpreadConstraints.orValue([]).exists(c, size(c.?matchLabelKeys.orValue([])) > 0) || "kubernetes.io/hostname" in pod.?nodeSelector.orValue({}) || (pod.?affinity != (request.kind.kind in ["Pod"] ? dyn(oldObject).spec : request.kind.kind in ["CronJob"] ? dyn(oldObject).spec.jobTemplate.spec.template.spec : dyn(oldObject).spec.template.spec).?affinity && [pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([]).map(term, (term.?matchExpressions.orValue([]) + term.?matchFields.orValue([])).filter(e, e.operator == "In" && e.key in ["kubernetes.io/hostname", "metadata.name"]).map(e, e.values))].exists(terms, size(terms) > 0 && terms.all(t, size(t) > 0) && (terms.exists(t, size(t) > 1) || terms.all(t, t[0].all(v, v == terms[0][0][0]))))))))))[0])))
      - name: not-trusted-user
        expression: |-
          !(request.userInfo.username.matches("^(?s:system:serviceaccount:cvk-system:cisco-virtual-kubelet-controller)$"))
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","cvk-system","cvk-guard"]
  -
    name: workloads.cvk-guard.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 5
    clientConfig:
      service:
        name: cvk-guard
        namespace: "cvk-guard"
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
          request.kind.kind == "PodDisruptionBudget" ? (!(request.operation == "UPDATE") || object.?spec != oldObject.?spec) : (!(request.operation == "UPDATE") || (request.kind.kind in ["Pod"] ? (dyn(object).spec.?nodeSelector != dyn(oldObject).spec.?nodeSelector || dyn(object).spec.?affinity != dyn(oldObject).spec.?affinity || dyn(object).spec.?tolerations != dyn(oldObject).spec.?tolerations) : request.kind.kind in ["CronJob"] ? dyn(object).spec.jobTemplate.spec.?template != dyn(oldObject).spec.jobTemplate.spec.?template : dyn(object).spec.?template != dyn(oldObject).spec.?template)) || (request.kind.kind == "Deployment" && object.metadata.?annotations[?"deprecated.deployment.rollback.to"].hasValue() && (!(request.operation == "UPDATE") || object.metadata.?annotations[?"deprecated.deployment.rollback.to"] != oldObject.metadata.?annotations[?"deprecated.deployment.rollback.to"] || oldObject.spec.?paused.orValue(false) && !object.spec.?paused.orValue(false)))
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
          ((request.userInfo.username in ["system:kube-controller-manager", "system:serviceaccount:kube-system:cronjob-controller", "system:serviceaccount:kube-system:daemon-set-controller", "system:serviceaccount:kube-system:deployment-controller", "system:serviceaccount:kube-system:horizontal-pod-autoscaler", "system:serviceaccount:kube-system:job-controller", "system:serviceaccount:kube-system:replicaset-controller", "system:serviceaccount:kube-system:replication-controller", "system:serviceaccount:kube-system:statefulset-controller"]) || request.kind.kind == "PodDisruptionBudget" || ![(request.kind.kind in ["Pod"] ? dyn(object).spec : request.kind.kind in ["CronJob"] ? dyn(object).spec.jobTemplate.spec.template.spec : dyn(object).spec.template.spec)].map(pod, pod.?nodeName.orValue("") == "" && (!(pod.?nodeName.orValue("") != "" && !(request.kind.kind == "Pod" && request.operation == "UPDATE")) && pod.?schedulerName.orValue("") in ["", "default-scheduler"] && ((dyn(["kubernetes.io/os","kubernetes.io/arch"]).exists(k, k in pod.?nodeSelector.orValue({})) || dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"}).exists(k, pod.?nodeSelector[?k].orValue(dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[k]) != dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[k])) || size(pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])) <= 32 && pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([]).all(term, size(term.?matchExpressions.orValue([])) <= 32) && size(pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])) > 0 && pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([]).all(term, term.?matchExpressions.orValue([]).exists(e, e.key in dyn(["kubernetes.io/os","kubernetes.io/arch"]) && e.operator in ["Exists", "Gt", "In", "Lt"] || e.key in dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"}) && ![dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[e.key]].exists(v, (e.operator == "Exists" || e.operator == "In" && v in e.?values.orValue([]) || e.operator == "NotIn" && !(v in e.?values.orValue([])) || e.operator in ["Gt", "Lt"] && v.matches("^[+-]?[0-9]{1,18}$") && e.values[0].matches("^[+-]?[0-9]{1,18}$") && (e.operator == "Gt" ? int(v) > int(e.values[0]) : int(v) < int(e.values[0])))) && !(e.operator in ["Gt", "Lt"] && [string(dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[e.key]), string(e.values[0])].exists(n, n.matches("[0-9]{19}"))))) || size(pod.?tolerations.orValue([])) <= 1000 && !has(pod.runtimeClassName) && dyn([]).exists(taint, taint.effect != "PreferNoSchedule" && !taint.key.startsWith("node.kubernetes.io/") && !pod.?tolerations.orValue([]).exists(t, ((t.?effect.orValue("") in ["", string(taint.effect)] && t.?key.orValue("") in ["", string(taint.key)] && (t.?operator.orValue("") == "Exists" || t.?operator.orValue("") in ["", "Equal"] && t.?value.orValue("") == taint.?value.orValue(""))) || (t.?operator.orValue("") in ["Gt", "Lt"] && t.?key.orValue("") in ["", string(taint.key)])))))))[0] || (request.kind.kind == "Deployment" && object.metadata.?annotations[?"deprecated.deployment.rollback.to"].hasValue() && (!(request.operation == "UPDATE") || object.metadata.?annotations[?"deprecated.deployment.rollback.to"] != oldObject.metadata.?annotations[?"deprecated.deployment.rollback.to"] || oldObject.spec.?paused.orValue(false) && !object.spec.?paused.orValue(false))))
      - name: not-trusted-user
        expression: |-
          !(request.userInfo.username.matches("^(?s:system:serviceaccount:cvk-system:cisco-virtual-kubelet-controller)$"))
      - name: suspect
        expression: |-
          (request.userInfo.username in ["system:kube-controller-manager", "system:serviceaccount:kube-system:cronjob-controller", "system:serviceaccount:kube-system:daemon-set-controller", "system:serviceaccount:kube-system:deployment-controller", "system:serviceaccount:kube-system:horizontal-pod-autoscaler", "system:serviceaccount:kube-system:job-controller", "system:serviceaccount:kube-system:replicaset-controller", "system:serviceaccount:kube-system:replication-controller", "system:serviceaccount:kube-system:statefulset-controller"]) || (request.kind.kind == "PodDisruptionBudget" ? (has(object.spec.maxUnavailable) ? string(object.spec.maxUnavailable).matches("^0+%?$") : string(object.spec.?minAvailable.orValue("100%")).matches("^0*100%$")) : ((request.kind.kind == "Deployment" && object.metadata.?annotations[?"deprecated.deployment.rollback.to"].hasValue() && (!(request.operation == "UPDATE") || object.metadata.?annotations[?"deprecated.deployment.rollback.to"] != oldObject.metadata.?annotations[?"deprecated.deployment.rollback.to"] || oldObject.spec.?paused.orValue(false) && !object.spec.?paused.orValue(false))) || [(request.kind.kind in ["Pod"] ? dyn(object).spec : request.kind.kind in ["CronJob"] ? dyn(object).spec.jobTemplate.spec.template.spec : dyn(object).spec.template.spec)].map(pod, ((size(pod.?tolerations.orValue([])) > 1000 || size(pod.?volumes.orValue([])) > 1000 || size(pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])) > 256) || (size(pod.?schedulerName.orValue("") in ["", "default-scheduler"] || pod.schedulerName in dyn([]) ? [] : [pod.schedulerName]) > 0 || size((pod.?nodeName.orValue("") != "" && !(request.kind.kind == "Pod" && request.operation == "UPDATE")) ? [pod.nodeName] : []) > 0 || size(pod.?tolerations.orValue([]).filter(t, dyn([{"effect":"NoSchedule","key":"cisco.vk/device-maintenance","value":"gnoi"},{"effect":"NoSchedule","key":"topology.cisco.vk/uninitialized","value":"true"}]).exists(taint, (t.?effect.orValue("") in ["", string(taint.effect)] && t.?key.orValue("") in ["", string(taint.key)] && (t.?operator.orValue("") == "Exists" || t.?operator.orValue("") in ["", "Equal"] && t.?value.orValue("") == taint.?value.orValue(""))))).map(t, [t.?key.orValue(""), t.?operator.orValue("Equal"), t.?value.orValue(""), t.?effect.orValue("")]).filter(m, !(request.kind.kind == "Pod" && m in [["node.kubernetes.io/not-ready", "Exists", "", "NoExecute"], ["node.kubernetes.io/unreachable", "Exists", "", "NoExecute"], ["node.kubernetes.io/disk-pressure", "Exists", "", "NoSchedule"], ["node.kubernetes.io/memory-pressure", "Exists", "", "NoSchedule"], ["node.kubernetes.io/pid-pressure", "Exists", "", "NoSchedule"], ["node.kubernetes.io/unschedulable", "Exists", "", "NoSchedule"], ["node.kubernetes.io/network-unavailable", "Exists", "", "NoSchedule"]]))) > 0 || size(pod.?affinity.?podAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue([]).map(t, [dyn("podAffinity"), dyn(t)]) + pod.?affinity.?podAntiAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue([]).map(t, [dyn("podAntiAffinity"), dyn(t)])) > 0 || pod.?tolerations.orValue([]).exists(t, dyn([{"effect":"NoSchedule","key":"cisco.vk/device-maintenance","value":"gnoi"},{"effect":"NoSchedule","key":"topology.cisco.vk/uninitialized","value":"true"}]).exists(taint, (t.?operator.orValue("") in ["Gt", "Lt"] && t.?key.orValue("") in ["", string(taint.key)]))) || pod.?runtimeClassName.orValue("") != "" && (!(request.kind.kind == "Pod") || request.operation == "UPDATE")) || ((!(request.kind.kind == "Pod") && size(object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false))) == 0 || (request.operation == "UPDATE" && request.kind.kind in ["Deployment", "ReplicaSet"] && (object.metadata.?annotations[?"cvk-guard.io/injected"].hasValue() || oldObject.metadata.?annotations[?"cvk-guard.io/injected"].hasValue()) && (request.kind.kind in ["Pod"] ? dyn(oldObject).?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") : request.kind.kind in ["CronJob"] ? dyn(oldObject).spec.jobTemplate.spec.template.?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") : dyn(oldObject).spec.template.?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false")) == "true")) && [(request.kind.kind in ["Pod"] ? dyn(object).?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") : request.kind.kind in ["CronJob"] ? dyn(object).spec.jobTemplate.spec.template.?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") : dyn(object).spec.template.?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false"))].exists(claim, claim != "false" && (claim != "true" || (!(request.kind.kind == "Deployment" || request.kind.kind in ["Deployment", "ReplicaSet"] && size(object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false))) == 0 || request.kind.kind == "Pod" && object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false)).exists(o, o.apiVersion == "apps/v1" && o.kind == "ReplicaSet") || request.kind.kind == "ReplicaSet" && object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false)).exists(o, o.apiVersion == "apps/v1" && o.kind == "Deployment")) || has(pod.schedulingGroup) || [dyn({"key": "cisco.vk/device-maintenance", "value": "gnoi", "effect": "NoSchedule"})].exists(taint, pod.?tolerations.orValue([]).exists(t, (t.?effect.orValue("") in ["", string(taint.effect)] && t.?key.orValue("") in ["", string(taint.key)] && (t.?operator.orValue("") == "Exists" || t.?operator.orValue("") in ["", "Equal"] && t.?value.orValue("") == taint.?value.orValue(""))) || (t.?operator.orValue("") in ["Gt", "Lt"] && t.?key.orValue("") in ["", string(taint.key)]))) || pod.?volumes.orValue([]).exists(v, (!has(v.configMap) && !has(v.downwardAPI) && !has(v.projected) && !has(v.secret))))))) || ((request.operation == "UPDATE" && request.kind.kind in ["Deployment", "ReplicaSet"] && (object.metadata.?annotations[?"cvk-guard.io/injected"].hasValue() || oldObject.metadata.?annotations[?"cvk-guard.io/injected"].hasValue()) && (request.kind.kind in ["Pod"] ? dyn(oldObject).?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") : request.kind.kind in ["CronJob"] ? dyn(oldObject).spec.jobTemplate.spec.template.?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") : dyn(oldObject).spec.template.?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false")) == "true") && ((request.kind.kind in ["Pod"] ? dyn(object).?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") : request.kind.kind in ["CronJob"] ? dyn(object).spec.jobTemplate.spec.template.?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") : dyn(object).spec.template.?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false")) != "true" || (pod.?topologySpreadConstraints.orValue([]).exists(c, size(c.?matchLabelKeys.orValue([])) > 0) || "kubernetes.io/hostname" in pod.?nodeSelector.orValue({}) || (pod.?affinity != (request.kind.kind in ["Pod"] ? dyn(oldObject).spec : request.kind.kind in ["CronJob"] ? dyn(oldObject).spec.jobTemplate.spec.template.spec : dyn(oldObject).spec.template.spec).?affinity && [pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([]).map(term, (term.?matchExpressions.orValue([]) + term.?matchFields.orValue([])).filter(e, e.operator == "In" && e.key in ["kubernetes.io/hostname", "metadata.name"]).map(e, e.values))].exists(terms, size(terms) > 0 && terms.all(t, size(t) > 0) && (terms.exists(t, size(t) > 1) || terms.all(t, t[0].all(v, v == terms[0][0][0]))))))))))[0]))
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","cvk-system","cvk-guard"]
  -
    name: custom-workloads-open.cvk-guard.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service:
        name: cvk-guard
        namespace: "cvk-guard"
        port: 443
        path: /validate
    rules:
      - {"apiGroups":["apps.kruise.io"],"apiVersions":["*"],"operations":["CREATE","UPDATE"],"resources":["clonesets","statefulsets","daemonsets","broadcastjobs","advancedcronjobs","uniteddeployments"],"scope":"Namespaced"}
      - {"apiGroups":["argoproj.io"],"apiVersions":["*"],"operations":["CREATE","UPDATE"],"resources":["rollouts"],"scope":"Namespaced"}
      - {"apiGroups":["keda.sh"],"apiVersions":["*"],"operations":["CREATE","UPDATE"],"resources":["scaledjobs"],"scope":"Namespaced"}
    matchConditions:
      - name: changes-the-template
        expression: |-
          !(request.operation == "UPDATE") || [object].map(o, (request.kind.group == "argoproj.io" && request.kind.kind == "Rollout" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "keda.sh" && request.kind.kind == "ScaledJob" && dyn(o)[?"spec"][?"jobTargetRef"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"jobTargetRef"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "CloneSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "StatefulSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "DaemonSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "BroadcastJob" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "AdvancedCronJob" && dyn(o)[?"spec"][?"template"][?"jobTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"jobTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "AdvancedCronJob" && dyn(o)[?"spec"][?"template"][?"broadcastJobTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"broadcastJobTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"deploymentTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"deploymentTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"statefulSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"statefulSetTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"advancedStatefulSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"advancedStatefulSetTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"cloneSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"cloneSetTemplate"][?"spec"][?"template"].value() : dyn({})))[0] != [oldObject].map(o, (request.kind.group == "argoproj.io" && request.kind.kind == "Rollout" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "keda.sh" && request.kind.kind == "ScaledJob" && dyn(o)[?"spec"][?"jobTargetRef"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"jobTargetRef"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "CloneSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "StatefulSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "DaemonSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "BroadcastJob" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "AdvancedCronJob" && dyn(o)[?"spec"][?"template"][?"jobTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"jobTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "AdvancedCronJob" && dyn(o)[?"spec"][?"template"][?"broadcastJobTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"broadcastJobTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"deploymentTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"deploymentTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"statefulSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"statefulSetTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"advancedStatefulSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"advancedStatefulSetTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"cloneSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"cloneSetTemplate"][?"spec"][?"template"].value() : dyn({})))[0]
      - name: not-excluded-namespace
        expression: |-
          !(!request.namespace.matches("^(?s:.*)$") || request.namespace.matches("^(?s:kube-system|cvk-system|cvk-guard)$"))
      - name: not-kubernetes-controller
        expression: |-
          !(request.userInfo.username in ["system:kube-controller-manager", "system:serviceaccount:kube-system:cronjob-controller", "system:serviceaccount:kube-system:daemon-set-controller", "system:serviceaccount:kube-system:deployment-controller", "system:serviceaccount:kube-system:horizontal-pod-autoscaler", "system:serviceaccount:kube-system:job-controller", "system:serviceaccount:kube-system:replicaset-controller", "system:serviceaccount:kube-system:replication-controller", "system:serviceaccount:kube-system:statefulset-controller"])
      - name: not-off-device
        expression: |-
          ![[[object].map(o, (request.kind.group == "argoproj.io" && request.kind.kind == "Rollout" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "keda.sh" && request.kind.kind == "ScaledJob" && dyn(o)[?"spec"][?"jobTargetRef"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"jobTargetRef"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "CloneSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "StatefulSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "DaemonSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "BroadcastJob" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "AdvancedCronJob" && dyn(o)[?"spec"][?"template"][?"jobTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"jobTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "AdvancedCronJob" && dyn(o)[?"spec"][?"template"][?"broadcastJobTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"broadcastJobTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"deploymentTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"deploymentTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"statefulSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"statefulSetTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"advancedStatefulSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"advancedStatefulSetTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"cloneSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"cloneSetTemplate"][?"spec"][?"template"].value() : dyn({})))[0].?spec.orValue(dyn({}))].map(s, dyn({?"nodeName": optional.ofNonZeroValue(dyn(s.?nodeName.orValue(null))), ?"schedulerName": optional.ofNonZeroValue(dyn(s.?schedulerName.orValue(null))), ?"nodeSelector": optional.ofNonZeroValue(dyn(s.?nodeSelector.orValue(null))), ?"runtimeClassName": optional.ofNonZeroValue(dyn(s.?runtimeClassName.orValue(null))), ?"volumes": optional.ofNonZeroValue(dyn(s.?volumes.orValue(null))), "tolerations": dyn(optional.ofNonZeroValue(dyn(s.?tolerations.orValue(null))).orValue(dyn([])).map(i, {?"key": optional.ofNonZeroValue(dyn(i.?key.orValue(null))), ?"operator": optional.ofNonZeroValue(dyn(i.?operator.orValue(null))), ?"value": optional.ofNonZeroValue(dyn(i.?value.orValue(null))), ?"effect": optional.ofNonZeroValue(dyn(i.?effect.orValue(null)))})), "affinity": dyn({"nodeAffinity": dyn({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": dyn(optional.ofNonZeroValue(dyn(s.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue(null))).orValue(dyn([])).map(i, {?"matchExpressions": optional.ofNonZeroValue(dyn(i.?matchExpressions.orValue(null))), ?"matchFields": optional.ofNonZeroValue(dyn(i.?matchFields.orValue(null)))}))}}), "podAffinity": dyn({?"requiredDuringSchedulingIgnoredDuringExecution": optional.ofNonZeroValue(dyn(s.?affinity.?podAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue(null)))}), "podAntiAffinity": dyn({?"requiredDuringSchedulingIgnoredDuringExecution": optional.ofNonZeroValue(dyn(s.?affinity.?podAntiAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue(null)))})})}))[0]].map(pod, pod.?nodeName.orValue("") == "" && (!(pod.?nodeName.orValue("") != "" && !(request.kind.kind == "Pod" && request.operation == "UPDATE")) && pod.?schedulerName.orValue("") in ["", "default-scheduler"] && ((dyn(["kubernetes.io/os","kubernetes.io/arch"]).exists(k, k in pod.?nodeSelector.orValue({})) || dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"}).exists(k, pod.?nodeSelector[?k].orValue(dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[k]) != dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[k])) || size(pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])) <= 32 && pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([]).all(term, size(term.?matchExpressions.orValue([])) <= 32) && size(pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])) > 0 && pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([]).all(term, term.?matchExpressions.orValue([]).exists(e, e.key in dyn(["kubernetes.io/os","kubernetes.io/arch"]) && e.operator in ["Exists", "Gt", "In", "Lt"] || e.key in dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"}) && ![dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[e.key]].exists(v, (e.operator == "Exists" || e.operator == "In" && v in e.?values.orValue([]) || e.operator == "NotIn" && !(v in e.?values.orValue([])) || e.operator in ["Gt", "Lt"] && v.matches("^[+-]?[0-9]{1,18}$") && e.values[0].matches("^[+-]?[0-9]{1,18}$") && (e.operator == "Gt" ? int(v) > int(e.values[0]) : int(v) < int(e.values[0])))) && !(e.operator in ["Gt", "Lt"] && [string(dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[e.key]), string(e.values[0])].exists(n, n.matches("[0-9]{19}"))))) || size(pod.?tolerations.orValue([])) <= 1000 && !has(pod.runtimeClassName) && dyn([]).exists(taint, taint.effect != "PreferNoSchedule" && !taint.key.startsWith("node.kubernetes.io/") && !pod.?tolerations.orValue([]).exists(t, ((t.?effect.orValue("") in ["", string(taint.effect)] && t.?key.orValue("") in ["", string(taint.key)] && (t.?operator.orValue("") == "Exists" || t.?operator.orValue("") in ["", "Equal"] && t.?value.orValue("") == taint.?value.orValue(""))) || (t.?operator.orValue("") in ["Gt", "Lt"] && t.?key.orValue("") in ["", string(taint.key)])))))))[0]
      - name: not-suspect
        expression: |-
          !(((!(request.kind.kind == "Pod") && size(object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false))) == 0 && [object].map(o, (request.kind.group == "argoproj.io" && request.kind.kind == "Rollout" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "keda.sh" && request.kind.kind == "ScaledJob" && dyn(o)[?"spec"][?"jobTargetRef"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"jobTargetRef"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "CloneSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "StatefulSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "DaemonSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "BroadcastJob" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "AdvancedCronJob" && dyn(o)[?"spec"][?"template"][?"jobTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"jobTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "AdvancedCronJob" && dyn(o)[?"spec"][?"template"][?"broadcastJobTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"broadcastJobTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"deploymentTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"deploymentTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"statefulSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"statefulSetTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"advancedStatefulSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"advancedStatefulSetTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"cloneSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"cloneSetTemplate"][?"spec"][?"template"].value() : dyn({})))[0].?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") != "false") || [[[object].map(o, (request.kind.group == "argoproj.io" && request.kind.kind == "Rollout" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "keda.sh" && request.kind.kind == "ScaledJob" && dyn(o)[?"spec"][?"jobTargetRef"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"jobTargetRef"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "CloneSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "StatefulSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "DaemonSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "BroadcastJob" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "AdvancedCronJob" && dyn(o)[?"spec"][?"template"][?"jobTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"jobTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "AdvancedCronJob" && dyn(o)[?"spec"][?"template"][?"broadcastJobTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"broadcastJobTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"deploymentTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"deploymentTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"statefulSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"statefulSetTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"advancedStatefulSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"advancedStatefulSetTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"cloneSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"cloneSetTemplate"][?"spec"][?"template"].value() : dyn({})))[0].?spec.orValue(dyn({}))].map(s, dyn({?"nodeName": optional.ofNonZeroValue(dyn(s.?nodeName.orValue(null))), ?"schedulerName": optional.ofNonZeroValue(dyn(s.?schedulerName.orValue(null))), ?"nodeSelector": optional.ofNonZeroValue(dyn(s.?nodeSelector.orValue(null))), ?"runtimeClassName": optional.ofNonZeroValue(dyn(s.?runtimeClassName.orValue(null))), ?"volumes": optional.ofNonZeroValue(dyn(s.?volumes.orValue(null))), "tolerations": dyn(optional.ofNonZeroValue(dyn(s.?tolerations.orValue(null))).orValue(dyn([])).map(i, {?"key": optional.ofNonZeroValue(dyn(i.?key.orValue(null))), ?"operator": optional.ofNonZeroValue(dyn(i.?operator.orValue(null))), ?"value": optional.ofNonZeroValue(dyn(i.?value.orValue(null))), ?"effect": optional.ofNonZeroValue(dyn(i.?effect.orValue(null)))})), "affinity": dyn({"nodeAffinity": dyn({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": dyn(optional.ofNonZeroValue(dyn(s.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue(null))).orValue(dyn([])).map(i, {?"matchExpressions": optional.ofNonZeroValue(dyn(i.?matchExpressions.orValue(null))), ?"matchFields": optional.ofNonZeroValue(dyn(i.?matchFields.orValue(null)))}))}}), "podAffinity": dyn({?"requiredDuringSchedulingIgnoredDuringExecution": optional.ofNonZeroValue(dyn(s.?affinity.?podAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue(null)))}), "podAntiAffinity": dyn({?"requiredDuringSchedulingIgnoredDuringExecution": optional.ofNonZeroValue(dyn(s.?affinity.?podAntiAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue(null)))})})}))[0]].map(pod, ((size(pod.?tolerations.orValue([])) > 1000 || size(pod.?volumes.orValue([])) > 1000 || size(pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])) > 256) || (size(pod.?schedulerName.orValue("") in ["", "default-scheduler"] || pod.schedulerName in dyn([]) ? [] : [pod.schedulerName]) > 0 || size((pod.?nodeName.orValue("") != "" && !(request.kind.kind == "Pod" && request.operation == "UPDATE")) ? [pod.nodeName] : []) > 0 || size(pod.?tolerations.orValue([]).filter(t, dyn([{"effect":"NoSchedule","key":"cisco.vk/device-maintenance","value":"gnoi"},{"effect":"NoSchedule","key":"topology.cisco.vk/uninitialized","value":"true"}]).exists(taint, (t.?effect.orValue("") in ["", string(taint.effect)] && t.?key.orValue("") in ["", string(taint.key)] && (t.?operator.orValue("") == "Exists" || t.?operator.orValue("") in ["", "Equal"] && t.?value.orValue("") == taint.?value.orValue(""))))).map(t, [t.?key.orValue(""), t.?operator.orValue("Equal"), t.?value.orValue(""), t.?effect.orValue("")]).filter(m, !(request.kind.kind == "Pod" && m in [["node.kubernetes.io/not-ready", "Exists", "", "NoExecute"], ["node.kubernetes.io/unreachable", "Exists", "", "NoExecute"], ["node.kubernetes.io/disk-pressure", "Exists", "", "NoSchedule"], ["node.kubernetes.io/memory-pressure", "Exists", "", "NoSchedule"], ["node.kubernetes.io/pid-pressure", "Exists", "", "NoSchedule"], ["node.kubernetes.io/unschedulable", "Exists", "", "NoSchedule"], ["node.kubernetes.io/network-unavailable", "Exists", "", "NoSchedule"]]))) > 0 || size(pod.?affinity.?podAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue([]).map(t, [dyn("podAffinity"), dyn(t)]) + pod.?affinity.?podAntiAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue([]).map(t, [dyn("podAntiAffinity"), dyn(t)])) > 0 || pod.?tolerations.orValue([]).exists(t, dyn([{"effect":"NoSchedule","key":"cisco.vk/device-maintenance","value":"gnoi"},{"effect":"NoSchedule","key":"topology.cisco.vk/uninitialized","value":"true"}]).exists(taint, (t.?operator.orValue("") in ["Gt", "Lt"] && t.?key.orValue("") in ["", string(taint.key)]))) || pod.?runtimeClassName.orValue("") != "" && (!(request.kind.kind == "Pod") || request.operation == "UPDATE"))))[0]))
      - name: not-trusted-user
        expression: |-
          !(request.userInfo.username.matches("^(?s:system:serviceaccount:cvk-system:cisco-virtual-kubelet-controller)$"))
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","cvk-system","cvk-guard"]
  -
    name: custom-workloads.cvk-guard.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 5
    clientConfig:
      service:
        name: cvk-guard
        namespace: "cvk-guard"
        port: 443
        path: /validate
    rules:
      - {"apiGroups":["apps.kruise.io"],"apiVersions":["*"],"operations":["CREATE","UPDATE"],"resources":["clonesets","statefulsets","daemonsets","broadcastjobs","advancedcronjobs","uniteddeployments"],"scope":"Namespaced"}
      - {"apiGroups":["argoproj.io"],"apiVersions":["*"],"operations":["CREATE","UPDATE"],"resources":["rollouts"],"scope":"Namespaced"}
      - {"apiGroups":["keda.sh"],"apiVersions":["*"],"operations":["CREATE","UPDATE"],"resources":["scaledjobs"],"scope":"Namespaced"}
    matchConditions:
      - name: changes-the-template
        expression: |-
          !(request.operation == "UPDATE") || [object].map(o, (request.kind.group == "argoproj.io" && request.kind.kind == "Rollout" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "keda.sh" && request.kind.kind == "ScaledJob" && dyn(o)[?"spec"][?"jobTargetRef"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"jobTargetRef"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "CloneSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "StatefulSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "DaemonSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "BroadcastJob" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "AdvancedCronJob" && dyn(o)[?"spec"][?"template"][?"jobTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"jobTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "AdvancedCronJob" && dyn(o)[?"spec"][?"template"][?"broadcastJobTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"broadcastJobTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"deploymentTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"deploymentTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"statefulSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"statefulSetTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"advancedStatefulSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"advancedStatefulSetTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"cloneSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"cloneSetTemplate"][?"spec"][?"template"].value() : dyn({})))[0] != [oldObject].map(o, (request.kind.group == "argoproj.io" && request.kind.kind == "Rollout" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "keda.sh" && request.kind.kind == "ScaledJob" && dyn(o)[?"spec"][?"jobTargetRef"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"jobTargetRef"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "CloneSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "StatefulSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "DaemonSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "BroadcastJob" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "AdvancedCronJob" && dyn(o)[?"spec"][?"template"][?"jobTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"jobTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "AdvancedCronJob" && dyn(o)[?"spec"][?"template"][?"broadcastJobTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"broadcastJobTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"deploymentTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"deploymentTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"statefulSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"statefulSetTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"advancedStatefulSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"advancedStatefulSetTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"cloneSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"cloneSetTemplate"][?"spec"][?"template"].value() : dyn({})))[0]
      - name: not-excluded-namespace
        expression: |-
          !(!request.namespace.matches("^(?s:.*)$") || request.namespace.matches("^(?s:kube-system|cvk-system|cvk-guard)$"))
      - name: not-kubernetes-controller
        expression: |-
          !(request.userInfo.username in ["system:kube-controller-manager", "system:serviceaccount:kube-system:cronjob-controller", "system:serviceaccount:kube-system:daemon-set-controller", "system:serviceaccount:kube-system:deployment-controller", "system:serviceaccount:kube-system:horizontal-pod-autoscaler", "system:serviceaccount:kube-system:job-controller", "system:serviceaccount:kube-system:replicaset-controller", "system:serviceaccount:kube-system:replication-controller", "system:serviceaccount:kube-system:statefulset-controller"])
      - name: not-off-device
        expression: |-
          ![[[object].map(o, (request.kind.group == "argoproj.io" && request.kind.kind == "Rollout" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "keda.sh" && request.kind.kind == "ScaledJob" && dyn(o)[?"spec"][?"jobTargetRef"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"jobTargetRef"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "CloneSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "StatefulSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "DaemonSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "BroadcastJob" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "AdvancedCronJob" && dyn(o)[?"spec"][?"template"][?"jobTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"jobTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "AdvancedCronJob" && dyn(o)[?"spec"][?"template"][?"broadcastJobTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"broadcastJobTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"deploymentTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"deploymentTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"statefulSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"statefulSetTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"advancedStatefulSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"advancedStatefulSetTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"cloneSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"cloneSetTemplate"][?"spec"][?"template"].value() : dyn({})))[0].?spec.orValue(dyn({}))].map(s, dyn({?"nodeName": optional.ofNonZeroValue(dyn(s.?nodeName.orValue(null))), ?"schedulerName": optional.ofNonZeroValue(dyn(s.?schedulerName.orValue(null))), ?"nodeSelector": optional.ofNonZeroValue(dyn(s.?nodeSelector.orValue(null))), ?"runtimeClassName": optional.ofNonZeroValue(dyn(s.?runtimeClassName.orValue(null))), ?"volumes": optional.ofNonZeroValue(dyn(s.?volumes.orValue(null))), "tolerations": dyn(optional.ofNonZeroValue(dyn(s.?tolerations.orValue(null))).orValue(dyn([])).map(i, {?"key": optional.ofNonZeroValue(dyn(i.?key.orValue(null))), ?"operator": optional.ofNonZeroValue(dyn(i.?operator.orValue(null))), ?"value": optional.ofNonZeroValue(dyn(i.?value.orValue(null))), ?"effect": optional.ofNonZeroValue(dyn(i.?effect.orValue(null)))})), "affinity": dyn({"nodeAffinity": dyn({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": dyn(optional.ofNonZeroValue(dyn(s.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue(null))).orValue(dyn([])).map(i, {?"matchExpressions": optional.ofNonZeroValue(dyn(i.?matchExpressions.orValue(null))), ?"matchFields": optional.ofNonZeroValue(dyn(i.?matchFields.orValue(null)))}))}}), "podAffinity": dyn({?"requiredDuringSchedulingIgnoredDuringExecution": optional.ofNonZeroValue(dyn(s.?affinity.?podAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue(null)))}), "podAntiAffinity": dyn({?"requiredDuringSchedulingIgnoredDuringExecution": optional.ofNonZeroValue(dyn(s.?affinity.?podAntiAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue(null)))})})}))[0]].map(pod, pod.?nodeName.orValue("") == "" && (!(pod.?nodeName.orValue("") != "" && !(request.kind.kind == "Pod" && request.operation == "UPDATE")) && pod.?schedulerName.orValue("") in ["", "default-scheduler"] && ((dyn(["kubernetes.io/os","kubernetes.io/arch"]).exists(k, k in pod.?nodeSelector.orValue({})) || dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"}).exists(k, pod.?nodeSelector[?k].orValue(dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[k]) != dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[k])) || size(pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])) <= 32 && pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([]).all(term, size(term.?matchExpressions.orValue([])) <= 32) && size(pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])) > 0 && pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([]).all(term, term.?matchExpressions.orValue([]).exists(e, e.key in dyn(["kubernetes.io/os","kubernetes.io/arch"]) && e.operator in ["Exists", "Gt", "In", "Lt"] || e.key in dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"}) && ![dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[e.key]].exists(v, (e.operator == "Exists" || e.operator == "In" && v in e.?values.orValue([]) || e.operator == "NotIn" && !(v in e.?values.orValue([])) || e.operator in ["Gt", "Lt"] && v.matches("^[+-]?[0-9]{1,18}$") && e.values[0].matches("^[+-]?[0-9]{1,18}$") && (e.operator == "Gt" ? int(v) > int(e.values[0]) : int(v) < int(e.values[0])))) && !(e.operator in ["Gt", "Lt"] && [string(dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[e.key]), string(e.values[0])].exists(n, n.matches("[0-9]{19}"))))) || size(pod.?tolerations.orValue([])) <= 1000 && !has(pod.runtimeClassName) && dyn([]).exists(taint, taint.effect != "PreferNoSchedule" && !taint.key.startsWith("node.kubernetes.io/") && !pod.?tolerations.orValue([]).exists(t, ((t.?effect.orValue("") in ["", string(taint.effect)] && t.?key.orValue("") in ["", string(taint.key)] && (t.?operator.orValue("") == "Exists" || t.?operator.orValue("") in ["", "Equal"] && t.?value.orValue("") == taint.?value.orValue(""))) || (t.?operator.orValue("") in ["Gt", "Lt"] && t.?key.orValue("") in ["", string(taint.key)])))))))[0]
      - name: not-trusted-user
        expression: |-
          !(request.userInfo.username.matches("^(?s:system:serviceaccount:cvk-system:cisco-virtual-kubelet-controller)$"))
      - name: suspect
        expression: |-
          ((!(request.kind.kind == "Pod") && size(object.metadata.?ownerReferences.orValue([]).filter(o, o.?controller.orValue(false))) == 0 && [object].map(o, (request.kind.group == "argoproj.io" && request.kind.kind == "Rollout" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "keda.sh" && request.kind.kind == "ScaledJob" && dyn(o)[?"spec"][?"jobTargetRef"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"jobTargetRef"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "CloneSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "StatefulSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "DaemonSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "BroadcastJob" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "AdvancedCronJob" && dyn(o)[?"spec"][?"template"][?"jobTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"jobTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "AdvancedCronJob" && dyn(o)[?"spec"][?"template"][?"broadcastJobTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"broadcastJobTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"deploymentTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"deploymentTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"statefulSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"statefulSetTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"advancedStatefulSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"advancedStatefulSetTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"cloneSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"cloneSetTemplate"][?"spec"][?"template"].value() : dyn({})))[0].?metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("false") != "false") || [[[object].map(o, (request.kind.group == "argoproj.io" && request.kind.kind == "Rollout" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "keda.sh" && request.kind.kind == "ScaledJob" && dyn(o)[?"spec"][?"jobTargetRef"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"jobTargetRef"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "CloneSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "StatefulSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "DaemonSet" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "BroadcastJob" && dyn(o)[?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "AdvancedCronJob" && dyn(o)[?"spec"][?"template"][?"jobTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"jobTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "AdvancedCronJob" && dyn(o)[?"spec"][?"template"][?"broadcastJobTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"broadcastJobTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"deploymentTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"deploymentTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"statefulSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"statefulSetTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"advancedStatefulSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"advancedStatefulSetTemplate"][?"spec"][?"template"].value() : request.kind.group == "apps.kruise.io" && request.kind.kind == "UnitedDeployment" && dyn(o)[?"spec"][?"template"][?"cloneSetTemplate"][?"spec"][?"template"].?spec.hasValue() ? dyn(o)[?"spec"][?"template"][?"cloneSetTemplate"][?"spec"][?"template"].value() : dyn({})))[0].?spec.orValue(dyn({}))].map(s, dyn({?"nodeName": optional.ofNonZeroValue(dyn(s.?nodeName.orValue(null))), ?"schedulerName": optional.ofNonZeroValue(dyn(s.?schedulerName.orValue(null))), ?"nodeSelector": optional.ofNonZeroValue(dyn(s.?nodeSelector.orValue(null))), ?"runtimeClassName": optional.ofNonZeroValue(dyn(s.?runtimeClassName.orValue(null))), ?"volumes": optional.ofNonZeroValue(dyn(s.?volumes.orValue(null))), "tolerations": dyn(optional.ofNonZeroValue(dyn(s.?tolerations.orValue(null))).orValue(dyn([])).map(i, {?"key": optional.ofNonZeroValue(dyn(i.?key.orValue(null))), ?"operator": optional.ofNonZeroValue(dyn(i.?operator.orValue(null))), ?"value": optional.ofNonZeroValue(dyn(i.?value.orValue(null))), ?"effect": optional.ofNonZeroValue(dyn(i.?effect.orValue(null)))})), "affinity": dyn({"nodeAffinity": dyn({"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": dyn(optional.ofNonZeroValue(dyn(s.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue(null))).orValue(dyn([])).map(i, {?"matchExpressions": optional.ofNonZeroValue(dyn(i.?matchExpressions.orValue(null))), ?"matchFields": optional.ofNonZeroValue(dyn(i.?matchFields.orValue(null)))}))}}), "podAffinity": dyn({?"requiredDuringSchedulingIgnoredDuringExecution": optional.ofNonZeroValue(dyn(s.?affinity.?podAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue(null)))}), "podAntiAffinity": dyn({?"requiredDuringSchedulingIgnoredDuringExecution": optional.ofNonZeroValue(dyn(s.?affinity.?podAntiAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue(null)))})})}))[0]].map(pod, ((size(pod.?tolerations.orValue([])) > 1000 || size(pod.?volumes.orValue([])) > 1000 || size(pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])) > 256) || (size(pod.?schedulerName.orValue("") in ["", "default-scheduler"] || pod.schedulerName in dyn([]) ? [] : [pod.schedulerName]) > 0 || size((pod.?nodeName.orValue("") != "" && !(request.kind.kind == "Pod" && request.operation == "UPDATE")) ? [pod.nodeName] : []) > 0 || size(pod.?tolerations.orValue([]).filter(t, dyn([{"effect":"NoSchedule","key":"cisco.vk/device-maintenance","value":"gnoi"},{"effect":"NoSchedule","key":"topology.cisco.vk/uninitialized","value":"true"}]).exists(taint, (t.?effect.orValue("") in ["", string(taint.effect)] && t.?key.orValue("") in ["", string(taint.key)] && (t.?operator.orValue("") == "Exists" || t.?operator.orValue("") in ["", "Equal"] && t.?value.orValue("") == taint.?value.orValue(""))))).map(t, [t.?key.orValue(""), t.?operator.orValue("Equal"), t.?value.orValue(""), t.?effect.orValue("")]).filter(m, !(request.kind.kind == "Pod" && m in [["node.kubernetes.io/not-ready", "Exists", "", "NoExecute"], ["node.kubernetes.io/unreachable", "Exists", "", "NoExecute"], ["node.kubernetes.io/disk-pressure", "Exists", "", "NoSchedule"], ["node.kubernetes.io/memory-pressure", "Exists", "", "NoSchedule"], ["node.kubernetes.io/pid-pressure", "Exists", "", "NoSchedule"], ["node.kubernetes.io/unschedulable", "Exists", "", "NoSchedule"], ["node.kubernetes.io/network-unavailable", "Exists", "", "NoSchedule"]]))) > 0 || size(pod.?affinity.?podAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue([]).map(t, [dyn("podAffinity"), dyn(t)]) + pod.?affinity.?podAntiAffinity.?requiredDuringSchedulingIgnoredDuringExecution.orValue([]).map(t, [dyn("podAntiAffinity"), dyn(t)])) > 0 || pod.?tolerations.orValue([]).exists(t, dyn([{"effect":"NoSchedule","key":"cisco.vk/device-maintenance","value":"gnoi"},{"effect":"NoSchedule","key":"topology.cisco.vk/uninitialized","value":"true"}]).exists(taint, (t.?operator.orValue("") in ["Gt", "Lt"] && t.?key.orValue("") in ["", string(taint.key)]))) || pod.?runtimeClassName.orValue("") != "" && (!(request.kind.kind == "Pod") || request.operation == "UPDATE"))))[0])
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","cvk-system","cvk-guard"]
  # In every namespace: devices often live beside CVK, which is excluded from the other rules.
  -
    name: devices-open.cvk-guard.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service:
        name: cvk-guard
        namespace: "cvk-guard"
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
      - name: not-suspect
        expression: |-
          !(!(object.metadata.?annotations[?"cvk-guard.io/override"].orValue("").matches("[^\\pZ\\pC]") && request.userInfo.?groups.orValue([]).exists(g, g in dyn([]))))
      - name: not-trusted-user
        expression: |-
          !(request.userInfo.username.matches("^(?s:system:serviceaccount:cvk-system:cisco-virtual-kubelet-controller)$"))
  -
    name: devices.cvk-guard.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    timeoutSeconds: 5
    clientConfig:
      service:
        name: cvk-guard
        namespace: "cvk-guard"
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
      - name: suspect
        expression: |-
          !(object.metadata.?annotations[?"cvk-guard.io/override"].orValue("").matches("[^\\pZ\\pC]") && request.userInfo.?groups.orValue([]).exists(g, g in dyn([])))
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
        namespace: "cvk-guard"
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
        namespace: "cvk-guard"
        port: 443
        path: /validate
    rules:
      - {"apiGroups":["apps"],"apiVersions":["v1"],"operations":["UPDATE"],"resources":["deployments","deployments/scale","replicasets","replicasets/scale"]}
      - {"apiGroups":["autoscaling"],"apiVersions":["v2"],"operations":["CREATE","UPDATE"],"resources":["horizontalpodautoscalers"]}
      - {"apiGroups":["ops.cisco.vk"],"apiVersions":["*"],"operations":["CREATE","UPDATE"],"resources":["iosxesoftwarerollouts"]}
      - {"apiGroups":["policy"],"apiVersions":["v1"],"operations":["DELETE"],"resources":["poddisruptionbudgets"]}
    matchConditions:
      - name: a-rollout-or-a-judged-namespace
        expression: |-
          request.kind.group == "ops.cisco.vk" || !(!request.namespace.matches("^(?s:.*)$") || request.namespace.matches("^(?s:kube-system|cvk-system|cvk-guard)$"))
      - name: changes-only-the-size-or-approves
        expression: |-
          !(request.operation == "UPDATE") || (request.kind.group == "ops.cisco.vk" ? ["approval", "activationApproval"].exists(key, object.?spec[?key].hasValue() && !oldObject.?spec[?key].hasValue()) : request.kind.kind == "HorizontalPodAutoscaler" ? object.spec != oldObject.spec : object.spec.?replicas != oldObject.spec.?replicas && object.spec.?template == oldObject.spec.?template)
      - name: not-a-collector
        expression: |-
          !(request.userInfo.username in ["system:serviceaccount:kube-system:namespace-controller", "system:serviceaccount:kube-system:generic-garbage-collector"])
      - name: not-kubernetes-controller
        expression: |-
          !(request.userInfo.username in ["system:kube-controller-manager", "system:serviceaccount:kube-system:cronjob-controller", "system:serviceaccount:kube-system:daemon-set-controller", "system:serviceaccount:kube-system:deployment-controller", "system:serviceaccount:kube-system:horizontal-pod-autoscaler", "system:serviceaccount:kube-system:job-controller", "system:serviceaccount:kube-system:replicaset-controller", "system:serviceaccount:kube-system:replication-controller", "system:serviceaccount:kube-system:statefulset-controller"])
      - name: not-trusted-user
        expression: |-
          !(request.userInfo.username.matches("^(?s:system:serviceaccount:cvk-system:cisco-virtual-kubelet-controller)$"))
  -
    name: dry-run.cvk-guard.io
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Ignore
    timeoutSeconds: 2
    clientConfig:
      service:
        name: cvk-guard
        namespace: "cvk-guard"
        port: 443
        path: /validate
    rules:
      - {"apiGroups":[""],"apiVersions":["v1"],"operations":["CREATE","UPDATE"],"resources":["pods","replicationcontrollers"]}
      - {"apiGroups":["apps"],"apiVersions":["v1"],"operations":["CREATE","UPDATE"],"resources":["deployments","replicasets","statefulsets","daemonsets"]}
      - {"apiGroups":["batch"],"apiVersions":["v1"],"operations":["CREATE","UPDATE"],"resources":["jobs","cronjobs"]}
      - {"apiGroups":["policy"],"apiVersions":["v1"],"operations":["CREATE","UPDATE"],"resources":["poddisruptionbudgets"]}
      - {"apiGroups":["apps.kruise.io"],"apiVersions":["*"],"operations":["CREATE","UPDATE"],"resources":["clonesets","statefulsets","daemonsets","broadcastjobs","advancedcronjobs","uniteddeployments"],"scope":"Namespaced"}
      - {"apiGroups":["argoproj.io"],"apiVersions":["*"],"operations":["CREATE","UPDATE"],"resources":["rollouts"],"scope":"Namespaced"}
      - {"apiGroups":["keda.sh"],"apiVersions":["*"],"operations":["CREATE","UPDATE"],"resources":["scaledjobs"],"scope":"Namespaced"}
    matchConditions:
      - name: a-dry-run
        expression: |-
          request.?dryRun.orValue(false)
      - name: changes-nothing-or-asks
        expression: |-
          object.metadata.?annotations[?"cvk-guard.io/explain"].hasValue() || request.operation == "UPDATE" && !(request.kind.kind == "PodDisruptionBudget") && object.?spec == oldObject.?spec && (!(request.kind.group in ["", "apps", "batch"]) || ![(request.kind.kind in ["Pod"] ? dyn(object).spec : request.kind.kind in ["CronJob"] ? dyn(object).spec.jobTemplate.spec.template.spec : dyn(object).spec.template.spec)].map(pod, pod.?nodeName.orValue("") == "" && (!(pod.?nodeName.orValue("") != "" && !(request.kind.kind == "Pod" && request.operation == "UPDATE")) && pod.?schedulerName.orValue("") in ["", "default-scheduler"] && ((dyn(["kubernetes.io/os","kubernetes.io/arch"]).exists(k, k in pod.?nodeSelector.orValue({})) || dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"}).exists(k, pod.?nodeSelector[?k].orValue(dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[k]) != dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[k])) || size(pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])) <= 32 && pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([]).all(term, size(term.?matchExpressions.orValue([])) <= 32) && size(pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([])) > 0 && pod.?affinity.?nodeAffinity.?requiredDuringSchedulingIgnoredDuringExecution.?nodeSelectorTerms.orValue([]).all(term, term.?matchExpressions.orValue([]).exists(e, e.key in dyn(["kubernetes.io/os","kubernetes.io/arch"]) && e.operator in ["Exists", "Gt", "In", "Lt"] || e.key in dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"}) && ![dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[e.key]].exists(v, (e.operator == "Exists" || e.operator == "In" && v in e.?values.orValue([]) || e.operator == "NotIn" && !(v in e.?values.orValue([])) || e.operator in ["Gt", "Lt"] && v.matches("^[+-]?[0-9]{1,18}$") && e.values[0].matches("^[+-]?[0-9]{1,18}$") && (e.operator == "Gt" ? int(v) > int(e.values[0]) : int(v) < int(e.values[0])))) && !(e.operator in ["Gt", "Lt"] && [string(dyn({"provider":"cisco-apphosting","type":"virtual-kubelet"})[e.key]), string(e.values[0])].exists(n, n.matches("[0-9]{19}"))))) || size(pod.?tolerations.orValue([])) <= 1000 && !has(pod.runtimeClassName) && dyn([]).exists(taint, taint.effect != "PreferNoSchedule" && !taint.key.startsWith("node.kubernetes.io/") && !pod.?tolerations.orValue([]).exists(t, ((t.?effect.orValue("") in ["", string(taint.effect)] && t.?key.orValue("") in ["", string(taint.key)] && (t.?operator.orValue("") == "Exists" || t.?operator.orValue("") in ["", "Equal"] && t.?value.orValue("") == taint.?value.orValue(""))) || (t.?operator.orValue("") in ["Gt", "Lt"] && t.?key.orValue("") in ["", string(taint.key)])))))))[0])
      - name: not-excluded-namespace
        expression: |-
          !(!request.namespace.matches("^(?s:.*)$") || request.namespace.matches("^(?s:kube-system|cvk-system|cvk-guard)$"))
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
        namespace: "cvk-guard"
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
