{{- /* Secrets are readable in these namespaces only, and one by one: there is no `list`. */ -}}
{{- range .Values.devices.namespaces | uniq }}
{{ include "cvk-guard.grant" (dict "root" $ "namespace" . "name" "cvk-guard-devices" "resource" "secrets" "verb" "get" "names" $.Values.devices.secretNames) }}
{{- end }}
{{- with .Values.devices.cvkNamespace }}
{{ include "cvk-guard.grant" (dict "root" $ "namespace" . "name" "cvk-guard-topology-policy" "resource" "configmaps" "verb" "list") }}
{{- end }}
