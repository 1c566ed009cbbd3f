{{- $spec := include "cvk-guard.givenSpec" . | fromJson -}}
{{- $given := toJson $spec | sha256sum | trunc 16 -}}
{{- $lastApplied := "kubectl.kubernetes.io/last-applied-configuration" -}}
{{- $stored := dict -}}
{{- if lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "policies.cvk-guard.io" -}}
{{- if .Capabilities.APIVersions.Has "cvk-guard.io/v1/Policy" }}{{ $stored = lookup "cvk-guard.io/v1" "Policy" "" "cvk-guard" }}{{ end -}}
{{- else if and .Release.IsUpgrade (lookup "v1" "Namespace" "" .Release.Namespace) -}}
{{- fail "Helm installs no CRD in an upgrade. First run: kubectl apply -f manifests/chart/crds" -}}
{{- end -}}
{{- $applied := "" -}}
{{- if eq $given (dig "metadata" "annotations" "cvk-guard.io/values" "" $stored) -}}
  {{- /* The values are as they were, so what was edited with kubectl since then stays. */ -}}
  {{- $spec = $stored.spec | default dict -}}
  {{- $applied = dig "metadata" "annotations" $lastApplied "" $stored -}}
{{- else if not $stored -}}
  {{- with include "cvk-guard.earlierPolicy" . }}{{ $spec = (fromYaml .).spec | default dict }}{{ end -}}
{{- end -}}
{{- $applied = $applied | default (dict "spec" $spec | toJson) -}}
apiVersion: cvk-guard.io/v1
kind: Policy
metadata:
  {{- include "cvk-guard.clusterMetadata" . | nindent 2 }}
  annotations:
    cvk-guard.io/values: {{ quote $given }}
    {{- /* Annotations may hold 256 KiB in all. */}}
    {{- if lt (add (len $applied) (len (.Values.policy.file | default ""))) 100000 }}
    {{- /* With it, `kubectl apply` of a file removes the keys that the file lacks. */}}
    {{ $lastApplied }}: {{ toJson $applied }}
    {{- with .Values.policy.file }}
    cvk-guard.io/file: {{ trimPrefix "\ufeff" . | toJson }}
    {{- end }}
    {{- end }}
{{ dict "spec" $spec | toYaml }}
