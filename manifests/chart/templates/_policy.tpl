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
{{- $_ = set $resolved "trustedUsers" (concat $resolved.trustedUsers $resolved.extraTrustedUsers | uniq) -}}
{{- $_ = set $resolved "workloadKinds" (include "cvk-guard.workloadKinds" . | fromJsonArray) -}}
{{- $_ = set $resolved "excludeNamespaces" (concat $resolved.excludeNamespaces $resolved.extraExcludeNamespaces (list .Release.Namespace .Values.devices.cvkNamespace | compact) | uniq) -}}
{{- with .Values.devices.cvkNamespace -}}
{{- $_ = set $resolved "trustedUsers" (append $resolved.trustedUsers (printf $facts.manager .) | uniq) -}}
{{- end -}}
{{- range $key, $value := include "cvk-guard.whenDown" . | fromJson }}{{ $_ = set $resolved $key $value }}{{ end -}}
{{- toJson (omit $resolved "extraExcludeNamespaces" "extraTrustedUsers") -}}
{{- end -}}

{{/* The shipped custom kinds, and the policy's own, which replace those of their group and kind. */}}
{{- define "cvk-guard.workloadKinds" -}}
{{- $given := (include "cvk-guard.givenSpec" . | fromJson).workloadKinds | default list -}}
{{- $replaced := list -}}
{{- range $given }}{{ $replaced = append $replaced (list .group .kind) }}{{ end -}}
{{- $kinds := list -}}
{{- range (.Files.Get "files/facts.json" | fromJson).workloadKinds -}}
{{- if not (has (list .group .kind) $replaced) }}{{ $kinds = append $kinds . }}{{ end -}}
{{- end -}}
{{- $rows := list -}}
{{- range concat $kinds $given -}}
{{- $rows = append $rows (set (pick . "group" "kind" "resource") "templatePath" (.templatePath | default "spec.template")) -}}
{{- end -}}
{{- toJson $rows -}}
{{- end -}}

{{/* Their resources, by group. Takes the kinds. */}}
{{- define "cvk-guard.customResources" -}}
{{- $groups := dict -}}
{{- range . }}{{ $_ := set $groups .group (append (get $groups .group | default list) .resource | uniq) }}{{ end -}}
{{- toJson $groups -}}
{{- end -}}

{{/* A sentence for each default that the policy's lists drop. The server warns of the same. */}}
{{- define "cvk-guard.dropped" -}}
{{- $facts := .Files.Get "files/facts.json" | fromJson -}}
{{- $scope := include "cvk-guard.scope" . | fromJson -}}
{{- $matches := dict -}}
{{- range $key := list "includeNamespaces" "excludeNamespaces" "trustedUsers" -}}
{{- $_ := set $matches $key (include "cvk-guard.regex" (get $scope $key)) -}}
{{- end -}}
{{- $isElsewhere := false -}}
{{- range $scope.trustedUsers -}}
{{- if and (regexMatch (printf "^%s$" (printf $facts.manager "[^:]+")) .) (not (has . $facts.scope.trustedUsers)) }}{{ $isElsewhere = true }}{{ end -}}
{{- end -}}
{{- $warnings := list -}}
{{- range $facts.scope.excludeNamespaces -}}
{{- $isCvks := has (printf $facts.manager .) $facts.scope.trustedUsers -}}
{{- if and (regexMatch $matches.includeNamespaces .) (not (regexMatch $matches.excludeNamespaces .)) (not (and $isElsewhere $isCvks)) -}}
{{- $warnings = append $warnings (printf "scope.excludeNamespaces drops the default %s, so that namespace is judged. To add to the defaults, use scope.extraExcludeNamespaces." .) -}}
{{- end -}}
{{- end -}}
{{- range $facts.scope.trustedUsers -}}
{{- if not (or $isElsewhere (regexMatch $matches.trustedUsers .)) -}}
{{- $warnings = append $warnings (printf "scope.trustedUsers drops CVK's manager %s. To add to the default, use scope.extraTrustedUsers." .) -}}
{{- end -}}
{{- end -}}
{{- toJson $warnings -}}
{{- end -}}
