{{/*
Fails on a `value` that does not fit `schema`. Helm checks values against values.schema.json, but a
policy file is one string to it. A broken one must stop the render: Helm would otherwise apply the
selectors, and only then have the ConfigMap refused. The server's own check is the full one.
*/}}
{{- define "cvk-guard.validate" -}}
{{- $where := printf "policy.file: %s" (trimPrefix "." .path | default "the document") -}}
{{- $kinds := dict "object" "map" "array" "slice" "string" "string" "boolean" "bool" "integer" "float64" -}}
{{- if kindIs "invalid" .value -}}
{{- else if and .schema.enum (not (has .value .schema.enum)) -}}
  {{- fail (printf "%s must be one of %s" $where (join ", " .schema.enum)) -}}
{{- else if and .schema.type (not (kindIs (get $kinds .schema.type) .value)) -}}
  {{- fail (printf "%s must be of type %s" $where .schema.type) -}}
{{- else if kindIs "map" .value -}}
  {{- range .schema.required -}}
    {{- if not (hasKey $.value .) }}{{ fail (printf "%s needs the key %s" $where .) }}{{ end -}}
  {{- end -}}
  {{- range $key, $item := .value -}}
    {{- $schema := get ($.schema.properties | default dict) $key | default $.schema.additionalProperties -}}
    {{- range $pattern, $matching := $.schema.patternProperties }}{{ if regexMatch $pattern $key }}{{ $schema = $matching }}{{ end }}{{ end -}}
    {{- if not $schema }}{{ fail (printf "%s has the unknown key %s" $where $key) }}{{ end -}}
    {{- include "cvk-guard.validate" (dict "value" $item "schema" $schema "path" (printf "%s.%s" $.path $key)) -}}
  {{- end -}}
{{- else if kindIs "slice" .value -}}
  {{- range $index, $item := .value -}}
    {{- include "cvk-guard.validate" (dict "value" $item "schema" $.schema.items "path" (printf "%s[%d]" $.path $index)) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
