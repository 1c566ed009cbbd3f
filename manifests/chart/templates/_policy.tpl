{{/* The policy's spec as the user gave it: policy.file, under the keys given as values. */}}
{{- define "cvk-guard.givenSpec" -}}
{{- $document := dict -}}
{{- if hasKey .Values.policy "file" -}}
{{- $document = fromYaml (trimPrefix "\ufeff" .Values.policy.file) -}}
{{- if or (not $document) (hasKey $document "Error") -}}
{{- fail (printf "policy.file is not a valid YAML mapping: %s" ($document.Error | default "it is empty")) -}}
{{- end -}}
{{- include "cvk-guard.validate" (dict "value" $document "schema" (.Files.Get "files/policy.schema.json" | fromJson) "path" "") -}}
{{- end -}}
{{- $spec := $document.spec | default dict -}}
{{- range $key, $value := omit .Values.policy "file" "existingConfigMap" -}}
{{- if and (kindIs "map" $value) (kindIs "map" (get $spec $key)) -}}
{{- range $name, $item := $value }}{{ $_ := set (get $spec $key) $name $item }}{{ end -}}
{{- else -}}
{{- $_ := set $spec $key $value -}}
{{- end -}}
{{- end -}}
{{- toJson $spec -}}
{{- end -}}

{{/*
What the webhook registration needs of the policy, with the server's defaults filled in.
A list or a map replaces its default, even an empty one, so `default` and `merge` will not do.
*/}}
{{- define "cvk-guard.scope" -}}
{{- $facts := .Files.Get "files/facts.json" | fromJson -}}
{{- $spec := include "cvk-guard.givenSpec" . | fromJson -}}
{{- $scope := $spec.scope | default dict -}}
{{- $resolved := merge (omit $facts.scope "deviceNodes") $facts.scope.deviceNodes -}}
{{- range $given := list (omit $scope "deviceNodes") ($scope.deviceNodes | default dict) -}}
{{- range $key, $value := $given -}}
{{- if not (kindIs "invalid" $value) -}}
{{- $_ := set $resolved $key $value -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- $_ := set $resolved "mode" ($spec.mode | default $facts.mode) -}}
{{- $_ = set $resolved "excludeNamespaces" (concat $resolved.excludeNamespaces (list .Release.Namespace .Values.devices.cvkNamespace | compact) | uniq) -}}
{{- with .Values.devices.cvkNamespace -}}
{{- $_ = set $resolved "trustedUsers" (append $resolved.trustedUsers (printf $facts.manager .) | uniq) -}}
{{- end -}}
{{- range $key, $value := include "cvk-guard.whenDown" . | fromJson }}{{ $_ = set $resolved $key $value }}{{ end -}}
{{- toJson $resolved -}}
{{- end -}}
