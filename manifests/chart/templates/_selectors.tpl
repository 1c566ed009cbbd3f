{{/*
What the API server keeps away from us. These hold when every replica is down, which no exemption
in our code can. Each mirrors an exemption of the engine, and none may be wider than it.
*/}}

{{/* A CEL test of `subject` against `patterns`, in which * and ? are wildcards. */}}
{{- define "cvk-guard.cel.matches" -}}
{{- $exact := list -}}
{{- $globs := list -}}
{{- range .patterns -}}
{{- if regexMatch "[*?]" . -}}
{{- $globs = append $globs (regexQuoteMeta . | replace "\\*" ".*" | replace "\\?" ".") -}}
{{- else -}}
{{- $exact = append $exact . -}}
{{- end -}}
{{- end -}}
{{ .subject }} in {{ toJson $exact }}
{{- if $globs }} || {{ .subject }}.matches({{ printf "^(%s)$" (join "|" $globs) | toJson }}){{ end -}}
{{- end -}}

{{- define "cvk-guard.namespaceSelector" -}}
{{- $excluded := list -}}
{{- range .excludeNamespaces -}}
{{- if not (regexMatch "[*?]" .) }}{{ $excluded = append $excluded . }}{{ end -}}
{{- end -}}
namespaceSelector:
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ toJson $excluded }}
    {{- if not (regexMatch "[*?]" (join "" .includeNamespaces)) }}
    - key: kubernetes.io/metadata.name
      operator: In
      values: {{ toJson .includeNamespaces }}
    {{- end }}
{{- end -}}

{{- define "cvk-guard.conditions.notTrusted" -}}
- name: not-a-trusted-user
  expression: >-
    !({{ include "cvk-guard.cel.matches" (dict "subject" "request.userInfo.username" "patterns" .trustedUsers) }})
{{- end -}}

{{- define "cvk-guard.conditions.caller" -}}
- name: not-a-kubernetes-controller
  expression: >-
    !({{ include "cvk-guard.cel.matches" (dict "subject" "request.userInfo.username" "patterns" .controllerUsers) }})
{{ include "cvk-guard.conditions.notTrusted" . }}
{{- end -}}

{{/* A label selector cannot hold a glob, so globs become match conditions. */}}
{{- define "cvk-guard.conditions.callerAndNamespace" -}}
{{ include "cvk-guard.conditions.caller" . }}
{{- if regexMatch "[*?]" (join "" .excludeNamespaces) }}
- name: not-an-excluded-namespace
  expression: >-
    !({{ include "cvk-guard.cel.matches" (dict "subject" "request.namespace" "patterns" .excludeNamespaces) }})
{{- end }}
{{- if and (regexMatch "[*?]" (join "" .includeNamespaces)) (not (has "*" .includeNamespaces)) }}
- name: an-included-namespace
  expression: >-
    {{ include "cvk-guard.cel.matches" (dict "subject" "request.namespace" "patterns" .includeNamespaces) }}
{{- end }}
{{- end -}}

{{/* Whether the nodeSelector of the Pod spec `pod` rules out every device Node. */}}
{{- define "cvk-guard.cel.selectorExcludesDevices" -}}
pod.?schedulerName.orValue("") in ["", "default-scheduler"] && has(pod.nodeSelector) && (
  {{ toJson .absentLabels }}.exists(key, key in pod.nodeSelector)
  {{- range $key, $value := .labels }}
  || pod.nodeSelector[?{{ toJson $key }}].orValue({{ toJson $value }}) != {{ toJson $value }}
  {{- end }})
{{- end -}}
