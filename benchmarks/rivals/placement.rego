# The four placement rules, as an OPA user would write them for an admission webhook.
package system

guards := [
	{"key": "cisco.vk/device-maintenance", "value": "gnoi", "effect": "NoSchedule"},
	{"key": "topology.cisco.vk/uninitialized", "value": "true", "effect": "NoSchedule"},
]

pod := input.request.object.spec if input.request.kind.kind == "Pod"

else := input.request.object.spec.jobTemplate.spec.template.spec if input.request.kind.kind == "CronJob"

else := input.request.object.spec.template.spec

deny contains sprintf("[scheduler-name] schedulerName %q may ignore the guard taints.", [pod.schedulerName]) if {
	not pod.schedulerName in {"", "default-scheduler"}
}

deny contains sprintf("[node-name] nodeName %q skips the scheduler.", [pod.nodeName]) if {
	pod.nodeName != ""
}

deny contains sprintf("[guard-toleration] tolerations[%d] tolerates a guard taint.", [index]) if {
	some index, toleration in pod.tolerations
	some guard in guards
	object.get(toleration, "key", "") in {"", guard.key}
	object.get(toleration, "effect", "") in {"", guard.effect}
	matches_value(toleration, guard)
}

deny contains sprintf("[required-pod-affinity] %s is required.", [side]) if {
	some side in ["podAffinity", "podAntiAffinity"]
	count(pod.affinity[side].requiredDuringSchedulingIgnoredDuringExecution) > 0
}

matches_value(toleration, _) if toleration.operator == "Exists"

matches_value(toleration, guard) if {
	object.get(toleration, "operator", "") in {"", "Equal"}
	object.get(toleration, "value", "") == guard.value
}

main := {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}

response := {"uid": input.request.uid, "allowed": true} if count(deny) == 0

else := {
	"uid": input.request.uid,
	"allowed": false,
	"status": {"code": 403, "message": concat("\n", deny)},
}
