{{/* The policy's spec as the user gave it: policy.file, together with the keys given as values. */}}
{{- define "cvk-guard.givenSpec" -}}
{{- with .Values.policy.existingConfigMap -}}
{{- fail (printf "policy.existingConfigMap is gone, since the policy is a resource now. Convert yours with\n  kubectl -n %s get configmap %s -o jsonpath='{.data.policy\\.yaml}' > policy.yaml\nand then give --set-file policy.file=policy.yaml --set policy.existingConfigMap=null" $.Release.Namespace .) -}}
{{- end -}}
{{- $document := dict -}}
{{- if kindIs "string" .Values.policy.file -}}
{{- $document = fromYaml (trimPrefix "\ufeff" .Values.policy.file) -}}
{{- if or (not $document) (hasKey $document "Error") -}}
{{- fail (printf "policy.file is not a valid YAML mapping: %s" ($document.Error | default "it is empty")) -}}
{{- end -}}
{{- range keys (omit $document "apiVersion" "kind" "metadata" "spec" "status") -}}
{{- fail (printf "policy.file has the unknown key %s. The policy's keys go under spec" .) -}}
{{- end -}}
{{- if or (ne ($document.apiVersion | default "cvk-guard.io/v1") "cvk-guard.io/v1") (ne ($document.kind | default "Policy") "Policy") (not (kindIs "map" ($document.spec | default dict))) -}}
{{- fail "policy.file must be a Policy of cvk-guard.io/v1, with a mapping as its spec" -}}
{{- end -}}
{{- end -}}
{{- $spec := $document.spec | default dict -}}
{{- include "cvk-guard.addValues" (dict "into" $spec "values" (omit .Values.policy "file" "existingConfigMap") "path" "") -}}
{{- toJson $spec -}}
{{- end -}}

{{/* Neither may win: a value that Helm reuses would silently undo a later edit of the file. */}}
{{- define "cvk-guard.addValues" -}}
{{- range $key, $value := .values -}}
{{- $path := printf "%s.%s" $.path $key -}}
{{- $filed := index $.into $key -}}
{{- if kindIs "invalid" $value -}}
{{- else if kindIs "invalid" $filed -}}
{{- $_ := set $.into $key $value -}}
{{- else if and (kindIs "map" $value) (kindIs "map" $filed) -}}
{{- include "cvk-guard.addValues" (dict "into" $filed "values" $value "path" $path) -}}
{{- else if ne (toJson $value) (toJson $filed) -}}
{{- fail (printf "The value policy%s is %s, but spec%s in policy.file is %s. Keep one of them: --set policy%s=null drops the value" $path (toJson $value) $path (toJson $filed) $path) -}}
{{- end -}}
{{- end -}}
{{- end -}}

{{/* The last good policy of an earlier release, if it is to become the first Policy. */}}
{{- define "cvk-guard.earlierPolicy" -}}
{{- $isEdited := false -}}
{{- range dig "metadata" "managedFields" list (lookup "v1" "ConfigMap" .Release.Namespace "cvk-guard-policy") -}}
{{- if and (hasKey (dig "fieldsV1" "f:data" dict .) "f:policy.yaml") (not (hasPrefix "helm" .manager)) }}{{ $isEdited = true }}{{ end -}}
{{- end -}}
{{- if or $isEdited (not (include "cvk-guard.givenSpec" . | fromJson | or .Values.policy.file)) -}}
{{- dig "data" "policy.yaml" "" (lookup "v1" "ConfigMap" .Release.Namespace "cvk-guard-last-good-policy") | trimPrefix "\ufeff" -}}
{{- end -}}
{{- end -}}
