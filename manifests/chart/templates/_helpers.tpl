{{- define "cvk-guard.selectorLabels" -}}
app.kubernetes.io/name: cvk-guard
{{- end -}}

{{- define "cvk-guard.labels" -}}
{{ include "cvk-guard.selectorLabels" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end -}}

{{/* Names are fixed: one cluster has one cvk-guard, and RBAC grants access by name. */}}
{{- define "cvk-guard.clusterMetadata" -}}
name: cvk-guard
labels:
  {{- include "cvk-guard.labels" . | nindent 2 }}
{{- end -}}

{{- define "cvk-guard.metadata" -}}
{{ include "cvk-guard.clusterMetadata" . }}
namespace: {{ .Release.Namespace | quote }}
{{- end -}}

{{- define "cvk-guard.binding" -}}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ .kind }}
  name: {{ .name | default "cvk-guard" }}
subjects:
  - kind: ServiceAccount
    name: cvk-guard
    namespace: {{ .root.Release.Namespace | quote }}
{{- end -}}

{{/* The server compares this with the policy in force, and warns when they drift apart. */}}
{{- define "cvk-guard.scopeAnnotation" -}}
{{- $scope := include "cvk-guard.scope" . | fromJson -}}
cvk-guard.io/scope: {{ omit $scope "workloads" "because" | toJson | quote }}
{{- with include "cvk-guard.dropped" . | fromJsonArray }}
cvk-guard.io/warning: {{ join " " . | quote }}
{{- end }}
{{- with $scope.because }}
cvk-guard.io/refuse-all-because: {{ quote . }}
{{- end }}
{{- end -}}

{{- define "cvk-guard.registrationMetadata" -}}
{{ include "cvk-guard.clusterMetadata" . }}
annotations:
  {{- include "cvk-guard.scopeAnnotation" . | nindent 2 }}
  {{- if eq .Values.tls.mode "certManager" }}
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/cvk-guard
  {{- end }}
{{- end -}}

{{/* The server records how the webhooks differ from this. It digests their expressions alike. */}}
{{- define "cvk-guard.rendered" -}}
{{- $webhooks := (fromYaml .).webhooks -}}
{{- range $webhooks -}}
{{- range .matchConditions }}{{ $_ := set (unset . "name") "expression" (sha256sum .expression | trunc 12) }}{{ end -}}
{{- $_ := unset .clientConfig "caBundle" -}}
{{- $_ := unset (unset (unset . "admissionReviewVersions") "sideEffects") "timeoutSeconds" -}}
{{- end -}}
{{ toJson $webhooks }}
{{- end -}}

{{- define "cvk-guard.policyConfigMap" -}}
{{ .Values.policy.existingConfigMap | default "cvk-guard-policy" }}
{{- end -}}

{{/* What every webhook has in common. Takes `root`, `name`, `path`, `failurePolicy` and `isQuick`. */}}
{{- define "cvk-guard.webhook" -}}
name: {{ .name }}.cvk-guard.io
admissionReviewVersions: [v1]
sideEffects: None
failurePolicy: {{ .failurePolicy }}
{{- /* Timeouts add up, and a hung replica delays each write that an open webhook sees. */}}
timeoutSeconds: {{ empty .isQuick | ternary .root.Values.webhook.timeoutSeconds (min 2 .root.Values.webhook.timeoutSeconds) }}
clientConfig:
  {{- if eq .root.Values.tls.mode "existingSecret" }}
  caBundle: {{ required "tls.mode existingSecret needs tls.caBundle: the PEM text of your CA" .root.Values.tls.caBundle | b64enc }}
  {{- end }}
  service:
    name: cvk-guard
    namespace: {{ .root.Release.Namespace | quote }}
    port: {{ .root.Values.service.port }}
    path: {{ .path }}
{{- end -}}

{{/* One verb on one core resource: in `namespace`, or with none in all of them. */}}
{{- define "cvk-guard.grant" -}}
{{- $role := empty .namespace | ternary "ClusterRole" "Role" -}}
{{- range $kind := list $role (printf "%sBinding" $role) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $.name }}
  {{- with $.namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "cvk-guard.labels" $.root | nindent 4 }}
{{- if eq $kind $role }}
rules:
  - apiGroups: [""]
    resources: [{{ $.resource }}]
    verbs: [{{ $.verb }}]
    {{- with $.names }}
    resourceNames: {{ toJson . }}
    {{- end }}
{{- else }}
{{ include "cvk-guard.binding" (dict "root" $.root "kind" $role "name" $.name) }}
{{- end }}
{{- end }}
{{- end -}}

{{/* The name of a managed CiscoDevice in this namespace, if Helm can see one. */}}
{{- define "cvk-guard.managedDevice" -}}
{{- $found := "" -}}
{{- if lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "ciscodevices.cisco.vk" -}}
{{- range (lookup "cisco.vk/v1alpha1" "CiscoDevice" . "").items -}}
{{- if eq (get (.metadata.labels | default dict) "topology.cisco.vk/managed") "true" }}{{ $found = $found | default .metadata.name }}{{ end -}}
{{- end -}}
{{- end -}}
{{- $found -}}
{{- end -}}

{{/* The namespaces where a RoleBinding of ours reads Secrets, apart by spaces. */}}
{{- define "cvk-guard.secretsRoleNamespaces" -}}
{{- empty .Values.devices.secretNames | ternary .Values.devices.namespaces list | default list | concat (list .Release.Namespace) | uniq | join " " -}}
{{- end -}}
