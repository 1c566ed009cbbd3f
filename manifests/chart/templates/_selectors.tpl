{{/*
What the API server keeps away from us. These hold when every replica is down, which no exemption
in our code can. The conditions are written in webhook/core/policy/cel/registration.py.
*/}}

{{/* A regular expression for a list of globs, in which * and ? are wildcards. */}}
{{- define "cvk-guard.regex" -}}
{{- $choices := list -}}
{{- range . -}}
{{- $choices = append $choices (regexQuoteMeta . | replace "\\*" ".*" | replace "\\?" ".") -}}
{{- end -}}
{{ empty $choices | ternary "a^" (printf "^(?s:%s)$" (join "|" $choices)) }}
{{- end -}}

{{/* The Pod template of the custom object `o`, in CEL. Takes the kinds. */}}
{{- define "cvk-guard.customTemplate" -}}
(
{{- range . -}}
{{- $way := printf "dyn(o)[?\"%s\"]" (replace "." "\"][?\"" .templatePath) -}}
{{- printf "request.kind.group == %q && request.kind.kind == %q && %s.?spec.hasValue() ? %s.value() : " .group .kind $way $way -}}
{{- end -}}
dyn({}))
{{- end -}}

{{/* An `expression` of files/facts.json, with its placeholders filled from `scope`. */}}
{{- define "cvk-guard.cel" -}}
{{- $text := replace "<<customTemplate>>" (include "cvk-guard.customTemplate" .scope.workloadKinds) .expression -}}
{{- range $key := list "includeNamespaces" "excludeNamespaces" "trustedUsers" -}}
{{- $text = replace (printf "<<%s>>" $key) (include "cvk-guard.regex" (get $.scope $key) | toJson) $text -}}
{{- end -}}
{{- range $key, $value := dict "labels" .scope.labels "absentLabels" .scope.absentLabels "deviceTaints" .scope.taints "guardTaints" .scope.guardTaints "overrideGroups" .scope.overrideGroups -}}
{{- $text = replace (printf "<<%s>>" $key) (printf "dyn(%s)" (toJson $value)) $text -}}
{{- end -}}
{{ $text }}
{{- end -}}

{{/* The rules and match conditions of the webhook `name`. A twin `takes` suspect or not-suspect. */}}
{{- define "cvk-guard.matching" -}}
{{- $webhook := get (.root.Files.Get "files/facts.json" | fromJson).webhooks .name -}}
{{- $scope := .scope -}}
{{- with .takes -}}
{{- $_ := set $webhook.conditions . (printf (eq . "suspect" | ternary "%s" "!(%s)") $webhook.suspect) -}}
{{- end -}}
rules:
  {{- range $webhook.rules }}
  - {{ toJson . }}
  {{- end }}
  {{- if $webhook.hasCustomKinds }}
  {{- range $group, $resources := include "cvk-guard.customResources" $scope.workloadKinds | fromJson }}
  - {{ dict "apiGroups" (list $group) "apiVersions" (list "*") "operations" (list "CREATE" "UPDATE") "resources" $resources "scope" "Namespaced" | toJson }}
  {{- end }}
  {{- end }}
matchConditions:
  {{- range $name, $expression := $webhook.conditions }}
  - name: {{ $name }}
    expression: |-
      {{ include "cvk-guard.cel" (dict "expression" $expression "scope" $scope) }}
  {{- end }}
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
