{{- define "cvk-guard.MutatingWebhooks" -}}
{{- $scope := include "cvk-guard.scope" . | fromJson -}}
{{- $judged := include "cvk-guard.namespaceSelector" $scope -}}
webhooks:
  {{- include "cvk-guard.twins" (dict "root" . "scope" $scope "name" "inject" "path" "/mutate" "more" (printf "%s\nreinvocationPolicy: IfNeeded" $judged)) | trim | nindent 2 }}
{{- end -}}

{{- define "cvk-guard.ValidatingWebhooks" -}}
{{- $scope := include "cvk-guard.scope" . | fromJson -}}
{{- $judged := include "cvk-guard.namespaceSelector" $scope -}}
webhooks:
  {{- include "cvk-guard.twins" (dict "root" . "scope" $scope "name" "workloads" "path" "/validate" "more" $judged) | trim | nindent 2 }}
  {{- include "cvk-guard.twins" (dict "root" . "scope" $scope "name" "custom-workloads" "path" "/validate" "more" $judged) | trim | nindent 2 }}
  # In every namespace: devices often live beside CVK, which is excluded from the other rules.
  {{- include "cvk-guard.twins" (dict "root" . "scope" $scope "name" "devices" "path" "/validate") | trim | nindent 2 }}
  # Open when down, or no Pod in the cluster could be scheduled.
  - {{- include "cvk-guard.webhook" (dict "root" . "name" "fence" "path" "/validate" "failurePolicy" "Ignore" "isQuick" true) | nindent 4 }}
    {{- include "cvk-guard.matching" (dict "root" . "scope" $scope "name" "fence") | nindent 4 }}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: [{{ .Release.Namespace | quote }}]
  - {{- include "cvk-guard.webhook" (dict "root" . "name" "advice" "path" "/validate" "failurePolicy" "Ignore" "isQuick" true) | nindent 4 }}
    {{- include "cvk-guard.matching" (dict "root" . "scope" $scope "name" "advice") | nindent 4 }}
  - {{- include "cvk-guard.webhook" (dict "root" . "name" "dry-run" "path" "/validate" "failurePolicy" "Ignore" "isQuick" true) | nindent 4 }}
    {{- include "cvk-guard.matching" (dict "root" . "scope" $scope "name" "dry-run") | nindent 4 }}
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
{{- end -}}

{{- range $kind := list "Mutating" "Validating" }}
{{- $webhooks := include (printf "cvk-guard.%sWebhooks" $kind) $ }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: {{ $kind }}WebhookConfiguration
metadata:
  {{- include "cvk-guard.registrationMetadata" $ | nindent 2 }}
    cvk-guard.io/rendered: {{ include "cvk-guard.rendered" $webhooks | quote }}
{{ $webhooks }}
{{- end }}
