{{- $scope := include "cvk-guard.scope" . | fromJson -}}
{{- $facts := .Files.Get "files/facts.json" | fromJson -}}
{{- $whenDown := eq $scope.mode "enforce" | ternary "Fail" "Ignore" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "cvk-guard.registrationMetadata" . | nindent 2 }}
webhooks:
  # Closed when down: a skipped mutation would drop our label and so start a rollout.
  - {{- include "cvk-guard.webhook" (dict "root" . "name" "inject" "path" "/mutate" "failurePolicy" $whenDown) | nindent 4 }}
    reinvocationPolicy: IfNeeded
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [deployments, replicasets]
    {{- include "cvk-guard.namespaceSelector" $scope | nindent 4 }}
    matchConditions:
      {{- include "cvk-guard.conditions.callerAndNamespace" $scope | nindent 6 }}
      - name: changes-the-template
        expression: >-
          request.operation != "UPDATE" || object.spec.template != oldObject.spec.template
      # A workload that takes our label off the devices comes here once more, to give it up.
      - name: not-off-device
        expression: |-
          ![object.spec.template.spec].exists(pod, !has(pod.nodeName) &&
            {{- include "cvk-guard.cel.selectorExcludesDevices" $scope | nindent 12 }})
          || [object, oldObject].exists(o, o != null &&
               o.metadata.?annotations[?"cvk-guard.io/injected"].hasValue())
          && [object, oldObject].exists(o, o != null &&
               o.spec.template.metadata.?labels[?"operations.cisco.vk/drain-safe"].orValue("") == "true")
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "cvk-guard.registrationMetadata" . | nindent 2 }}
webhooks:
  - {{- include "cvk-guard.webhook" (dict "root" . "name" "workloads" "path" "/validate" "failurePolicy" $whenDown) | nindent 4 }}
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
      - apiGroups: [policy]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [poddisruptionbudgets]
    {{- include "cvk-guard.namespaceSelector" $scope | nindent 4 }}
    matchConditions:
      {{- include "cvk-guard.conditions.callerAndNamespace" $scope | nindent 6 }}
      - name: not-a-mirror-pod
        expression: |-
          !(request.kind.kind == "Pod" && "system:nodes" in request.userInfo.?groups.orValue([])
            && request.userInfo.username == "system:node:" + object.spec.?nodeName.orValue("")
            && object.metadata.?annotations[?"kubernetes.io/config.mirror"].hasValue())
      - name: changes-the-template
        expression: |-
          request.operation != "UPDATE" || (
            request.kind.kind == "PodDisruptionBudget" ? object.?spec != oldObject.?spec :
            request.kind.kind == "Pod" ? object.spec.?tolerations != oldObject.spec.?tolerations :
            request.kind.kind == "CronJob" ? object.spec.jobTemplate.spec.template != oldObject.spec.jobTemplate.spec.template :
            object.spec.template != oldObject.spec.template)
      - name: not-off-device
        expression: |-
          request.kind.kind == "PodDisruptionBudget" || ![
            request.kind.kind == "Pod" ? object.spec :
            request.kind.kind == "CronJob" ? object.spec.jobTemplate.spec.template.spec :
            object.spec.template.spec
          ].exists(pod, (!has(pod.nodeName) || request.kind.kind == "Pod" && request.operation == "UPDATE") &&
            {{- include "cvk-guard.cel.selectorExcludesDevices" $scope | nindent 12 }})
  # In every namespace: devices often live beside CVK, which is excluded from the other rules.
  - {{- include "cvk-guard.webhook" (dict "root" . "name" "devices" "path" "/validate" "failurePolicy" $whenDown) | nindent 4 }}
    rules:
      - apiGroups: [ops.cisco.vk]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [iosxesoftwareupgrades, iosxeoperationalactions]
    matchConditions:
      {{- include "cvk-guard.conditions.notTrusted" $scope | nindent 6 }}
      - name: changes-the-spec
        expression: request.operation != "UPDATE" || object.?spec != oldObject.?spec
      - name: may-reload-the-device
        expression: |-
          !(request.kind.kind == "IOSXESoftwareUpgrade"
            ? object.?spec.?strategy.orValue("") in {{ toJson $facts.harmlessStrategies }}
            : object.?spec.?action.?kind.orValue("") in {{ toJson $facts.harmlessActions }})
  # Open when down, or no Pod in the cluster could be scheduled.
  - {{- include "cvk-guard.webhook" (dict "root" . "name" "fence" "path" "/validate" "failurePolicy" "Ignore") | nindent 4 }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE]
        resources: [pods, pods/binding, bindings]
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [{{ .Release.Namespace | quote }}]
    matchConditions:
      - name: a-binding-or-a-controllers-pod-with-node-name
        expression: >-
          request.kind.kind == "Binding" || has(object.spec.nodeName) &&
          {{ include "cvk-guard.cel.matches" (dict "subject" "request.userInfo.username" "patterns" $scope.controllerUsers) }}
  - {{- include "cvk-guard.webhook" (dict "root" . "name" "advice" "path" "/validate" "failurePolicy" "Ignore") | nindent 4 }}
    rules:
      - apiGroups: [apps]
        apiVersions: [v1]
        operations: [UPDATE]
        resources: [deployments, deployments/scale, replicasets, replicasets/scale]
      - apiGroups: [autoscaling]
        apiVersions: [v2]
        operations: [CREATE, UPDATE]
        resources: [horizontalpodautoscalers]
      - apiGroups: [ops.cisco.vk]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [iosxesoftwarerollouts]
    matchConditions:
      {{- include "cvk-guard.conditions.caller" $scope | nindent 6 }}
      - name: a-rollout-or-a-judged-namespace
        expression: |-
          request.kind.group == "ops.cisco.vk" ||
          ({{ include "cvk-guard.cel.matches" (dict "subject" "request.namespace" "patterns" $scope.includeNamespaces) }})
          && !({{ include "cvk-guard.cel.matches" (dict "subject" "request.namespace" "patterns" $scope.excludeNamespaces) }})
      # A change of the template goes to `workloads`, which says all that this one would.
      - name: changes-only-the-size-or-approves
        expression: |-
          request.operation == "CREATE" || (request.kind.group == "ops.cisco.vk"
            ? ["approval", "activationApproval"].exists(key,
                object.?spec[?key].hasValue() && !oldObject.?spec[?key].hasValue())
            : request.kind.kind == "HorizontalPodAutoscaler"
            ? object.spec != oldObject.spec
            : object.spec.?replicas != oldObject.spec.?replicas
              && object.spec.?template == oldObject.spec.?template)
  - {{- include "cvk-guard.webhook" (dict "root" . "name" "policy" "path" "/validate" "failurePolicy" "Ignore") | nindent 4 }}
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [configmaps]
    namespaceSelector:
      matchLabels:
        kubernetes.io/metadata.name: {{ .Release.Namespace | quote }}
    matchConditions:
      - name: the-policy
        expression: object.metadata.?name.orValue("") == {{ include "cvk-guard.policyConfigMap" . | toJson }}
