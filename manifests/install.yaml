# Rendered from manifests/chart by `make generate`. Change the chart, not this file.
apiVersion: v1
kind: Namespace
metadata:
  name: cvk-guard
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# Source: cvk-guard/templates/rbac.yaml
apiVersion: v1
kind: ServiceAccount
metadata:
  name: cvk-guard
  namespace: cvk-guard
  labels:
    app.kubernetes.io/name: cvk-guard
    app.kubernetes.io/version: "0.1.0"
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
data:
  policy.yaml: |
    apiVersion: cvk-guard.io/v1
    kind: Policy
    spec: {}
---
# Source: cvk-guard/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: cvk-guard
  namespace: cvk-guard
  labels:
    app.kubernetes.io/name: cvk-guard
    app.kubernetes.io/version: "0.1.0"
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
  namespace: cvk-guard
  labels:
    app.kubernetes.io/name: cvk-guard
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: cvk-guard
  template:
    metadata:
      labels:
        app.kubernetes.io/name: cvk-guard
        app.kubernetes.io/version: "0.1.0"
    spec:
      serviceAccountName: cvk-guard
      nodeSelector: {kubernetes.io/os: linux}
      containers:
        - name: cvk-guard
          image: "cvk-guard:0.1.0"
          args: [serve, --host=0.0.0.0, --cert-dir=/tls, --policy=/policy/policy.yaml]
          ports:
            - {name: https, containerPort: 8443}
            - {name: health, containerPort: 8080}
          volumeMounts:
            - {name: tls, mountPath: /tls}
            - {name: policy, mountPath: /policy}
      volumes:
        - {name: tls, secret: {secretName: cvk-guard-tls}}
        - {name: policy, configMap: {name: cvk-guard-policy}}
---
# Source: cvk-guard/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: cvk-guard
  labels:
    app.kubernetes.io/name: cvk-guard
    app.kubernetes.io/version: "0.1.0"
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
    reinvocationPolicy: IfNeeded
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, replicasets]
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","cvk-system","cvk-guard"]
    matchConditions:
      - name: not-a-kubernetes-controller
        expression: >-
          !(request.userInfo.username in ["system:kube-controller-manager","system:serviceaccount:kube-system:cronjob-controller","system:serviceaccount:kube-system:daemon-set-controller","system:serviceaccount:kube-system:deployment-controller","system:serviceaccount:kube-system:job-controller","system:serviceaccount:kube-system:replicaset-controller","system:serviceaccount:kube-system:replication-controller","system:serviceaccount:kube-system:statefulset-controller"])
      - name: not-a-trusted-user
        expression: >-
          !(request.userInfo.username in ["system:serviceaccount:cvk-system:cisco-virtual-kubelet-controller"])
      - name: changes-the-template
        expression: >-
          request.operation != "UPDATE" || object.spec.template != oldObject.spec.template
      # A workload that takes our label off the devices comes here once more, to give it up.
      - name: not-off-device
        expression: |-
          ![object.spec.template.spec].exists(pod, !has(pod.nodeName) &&
            pod.?schedulerName.orValue("") in ["", "default-scheduler"] && has(pod.nodeSelector) && (
              ["kubernetes.io/os","kubernetes.io/arch"].exists(key, key in pod.nodeSelector)
              || pod.nodeSelector[?"provider"].orValue("cisco-apphosting") != "cisco-apphosting"
              || pod.nodeSelector[?"type"].orValue("virtual-kubelet") != "virtual-kubelet"))
          || [object, oldObject].exists(o, o != null &&
               o.metadata.?annotations[?"cvk-guard.io/injected"].hasValue())
          && [object, oldObject].exists(o, o != null &&
               o.spec.template.metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("") == "true")
---
# Source: cvk-guard/templates/webhooks.yaml
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: cvk-guard
  labels:
    app.kubernetes.io/name: cvk-guard
    app.kubernetes.io/version: "0.1.0"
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
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, replicationcontrollers]
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, replicasets, statefulsets, daemonsets]
      - apiGroups: [batch]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [jobs, cronjobs]
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","cvk-system","cvk-guard"]
    matchConditions:
      - name: not-a-kubernetes-controller
        expression: >-
          !(request.userInfo.username in ["system:kube-controller-manager","system:serviceaccount:kube-system:cronjob-controller","system:serviceaccount:kube-system:daemon-set-controller","system:serviceaccount:kube-system:deployment-controller","system:serviceaccount:kube-system:job-controller","system:serviceaccount:kube-system:replicaset-controller","system:serviceaccount:kube-system:replication-controller","system:serviceaccount:kube-system:statefulset-controller"])
      - name: not-a-trusted-user
        expression: >-
          !(request.userInfo.username in ["system:serviceaccount:cvk-system:cisco-virtual-kubelet-controller"])
      - name: not-a-mirror-pod
        expression: |-
          !(request.kind.kind == "Pod" && "system:nodes" in request.userInfo.?groups.orValue([])
            && request.userInfo.username == "system:node:" + object.spec.?nodeName.orValue("")
            && object.metadata.?annotations[?"kubernetes.io/config.mirror"].hasValue())
      - name: changes-the-template
        expression: |-
          request.operation != "UPDATE" || (
            request.kind.kind == "Pod" ? object.spec.?tolerations != oldObject.spec.?tolerations :
            request.kind.kind == "CronJob" ? object.spec.jobTemplate.spec.template != oldObject.spec.jobTemplate.spec.template :
            object.spec.template != oldObject.spec.template)
      - name: not-off-device
        expression: |-
          ![request.kind.kind == "Pod" ? object.spec :
            request.kind.kind == "CronJob" ? object.spec.jobTemplate.spec.template.spec :
            object.spec.template.spec
          ].exists(pod, (!has(pod.nodeName) || request.kind.kind == "Pod" && request.operation == "UPDATE") &&
            pod.?schedulerName.orValue("") in ["", "default-scheduler"] && has(pod.nodeSelector) && (
              ["kubernetes.io/os","kubernetes.io/arch"].exists(key, key in pod.nodeSelector)
              || pod.nodeSelector[?"provider"].orValue("cisco-apphosting") != "cisco-apphosting"
              || pod.nodeSelector[?"type"].orValue("virtual-kubelet") != "virtual-kubelet"))
