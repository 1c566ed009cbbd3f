{{/*
What waits while every replica is down: `whenDown`, why it is not what was asked for, and the
settings that tell a suspect write. webhook/core/policy/registered.py checks a reload against these.
*/}}
{{- define "cvk-guard.whenDown" -}}
{{- $facts := .Files.Get "files/facts.json" | fromJson -}}
{{- $spec := include "cvk-guard.givenSpec" . | fromJson -}}

{{- /* Each rule's keys: first with the defaults that matter here, then as each override sets them. */ -}}
{{- $base := dict "guard-toleration" (dict "taints" $facts.guardTaints) "live-workload" (dict "overrideGroups" list) -}}
{{- range $spec.customRules }}{{ $_ := set $base .id (dict "action" (.action | default "deny")) }}{{ end -}}
{{- range $id, $keys := $spec.rules -}}
{{- $merged := get $base $id | default dict -}}
{{- range $key, $value := $keys }}{{ if not (kindIs "invalid" $value) }}{{ $_ := set $merged $key $value }}{{ end }}{{ end -}}
{{- $_ := set $base $id $merged -}}
{{- end -}}
{{- $tables := list $base -}}
{{- range $spec.overrides }}{{ $tables = append $tables .rules }}{{ end -}}

{{- $unseen := list -}}
{{- $guards := list -}}
{{- $groups := (get $base "live-workload").overrideGroups -}}
{{- range $tables -}}
{{- range $id, $given := . -}}
{{- $keys := $given | default dict -}}
{{- if and (eq ($keys.action | default "") "deny") (not (has $id $facts.denyingByDefault)) }}{{ $unseen = append $unseen $id }}{{ end -}}
{{- if eq $id "guard-toleration" }}{{ $guards = concat $guards ($keys.taints | default list) }}{{ end -}}
{{- if and (eq $id "live-workload") (kindIs "slice" $keys.overrideGroups) -}}
{{- range $groups }}{{ if not (has . $keys.overrideGroups) }}{{ $groups = without $groups . }}{{ end }}{{ end -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- if ($spec.inject | default dict).refuseOnInjected }}{{ $unseen = append $unseen "inject.refuseOnInjected" }}{{ end -}}

{{- $asked := .Values.webhook.whenDown -}}
{{- $because := "" -}}
{{- if eq $asked "refuse-all" -}}
{{- $because = "webhook.whenDown says so" -}}
{{- else if $unseen -}}
{{- $because = printf "the API server cannot tell what the policy refuses through %s" (uniq $unseen | join ", ") -}}
{{- else if and .Values.policy.existingConfigMap (not $asked) (not .Values.policy.file) -}}
{{- $because = "the chart cannot read policy.existingConfigMap. Give it a copy as policy.file, or set webhook.whenDown=refuse-suspects" -}}
{{- end -}}
{{- dict "whenDown" (empty $because | ternary "refuse-suspects" "refuse-all") "because" $because "guardTaints" (uniq $guards) "overrideGroups" $groups | toJson -}}
{{- end -}}

{{/* The webhook `name`, closed in `enforce` mode. Where only suspects wait, its open twin comes first. */}}
{{- define "cvk-guard.twins" -}}
{{- $enforces := eq .scope.mode "enforce" -}}
{{- $closed := dict "name" .name "failurePolicy" ($enforces | ternary "Fail" "Ignore") -}}
{{- $twins := list $closed -}}
{{- if and $enforces (eq .scope.whenDown "refuse-suspects") -}}
{{- $twins = list (dict "name" (printf "%s-open" .name) "failurePolicy" "Ignore" "takes" "not-suspect" "isQuick" true) (set $closed "takes" "suspect") -}}
{{- end -}}
{{- range $twins }}
- {{- include "cvk-guard.webhook" (merge (dict "root" $.root "path" $.path) .) | nindent 2 }}
  {{- include "cvk-guard.matching" (dict "root" $.root "scope" $.scope "name" $.name "takes" .takes) | nindent 2 }}
  {{- with $.more }}{{ . | nindent 2 }}{{ end }}
{{- end }}
{{- end -}}
