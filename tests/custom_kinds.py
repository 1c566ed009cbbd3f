"""Objects of the shipped custom kinds, each around a Pod template."""

from tests.build import template_of, workload

KRUISE = "apps.kruise.io"
# The group, the kind, and the way to the template.
PLACES = [
    ("argoproj.io", "Rollout", "spec.template"),
    ("keda.sh", "ScaledJob", "spec.jobTargetRef.template"),
    (KRUISE, "CloneSet", "spec.template"),
    (KRUISE, "StatefulSet", "spec.template"),
    (KRUISE, "DaemonSet", "spec.template"),
    (KRUISE, "BroadcastJob", "spec.template"),
    (KRUISE, "AdvancedCronJob", "spec.template.broadcastJobTemplate.spec.template"),
    (KRUISE, "UnitedDeployment", "spec.template.cloneSetTemplate.spec.template"),
]
WORKER_PLACE = ("example.com", "Worker", "spec.pods.template")
WORKER_KIND = {
    "group": "example.com",
    "kind": "Worker",
    "resource": "workers",
    "templatePath": "spec.pods.template",
}


def custom_workload(place=PLACES[0], name="web", **keys):
    group, kind, path = place
    body = template_of(workload(name=name, **keys))
    for step in reversed(path.split(".")):
        body = {step: body}
    return {"apiVersion": f"{group}/v1alpha1", "kind": kind, "metadata": {"name": name}, **body}
