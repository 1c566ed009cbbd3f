"""The one table of workload kinds. The cache, the rules, the chart and the export all read it."""

from webhook.core.model.workload import WorkloadKind

_ROWS = (
    WorkloadKind(
        group="", name="Pod", plural="pods", short_name="po", template=(), pod_name_suffix=0
    ),
    WorkloadKind(
        group="",
        name="ReplicationController",
        plural="replicationcontrollers",
        short_name="rc",
        controller_account="replication-controller",
        has_scale=True,
    ),
    WorkloadKind(
        group="apps",
        name="Deployment",
        plural="deployments",
        short_name="deploy",
        controller_account="deployment-controller",
        has_scale=True,
        is_drainable=True,
        revision_label="pod-template-hash",
    ),
    WorkloadKind(
        group="apps",
        name="ReplicaSet",
        plural="replicasets",
        short_name="rs",
        controller_account="replicaset-controller",
        made_by="Deployment",
        has_scale=True,
        is_drainable=True,
    ),
    WorkloadKind(
        group="apps",
        name="StatefulSet",
        plural="statefulsets",
        short_name="sts",
        controller_account="statefulset-controller",
        has_scale=True,
        has_volume_claim_templates=True,
        revision_label="controller-revision-hash",
        pod_name_suffix=2,
    ),
    WorkloadKind(
        group="apps",
        name="DaemonSet",
        plural="daemonsets",
        short_name="ds",
        controller_account="daemon-set-controller",
        is_per_node=True,
        pod_count_field="desiredNumberScheduled",
        revision_label="controller-revision-hash",
    ),
    WorkloadKind(
        group="batch",
        name="Job",
        plural="jobs",
        controller_account="job-controller",
        made_by="CronJob",
        runs_to_completion=True,
        pod_count_field="ready",
        name_labels=("job-name", "batch.kubernetes.io/job-name"),
    ),
    WorkloadKind(
        group="batch",
        name="CronJob",
        plural="cronjobs",
        short_name="cj",
        template=("spec", "jobTemplate", "spec", "template"),
        controller_account="cronjob-controller",
        runs_to_completion=True,
    ),
)

# By group and name.
KINDS = {(kind.group, kind.name): kind for kind in _ROWS}
POD, JOB = KINDS["", "Pod"], KINDS["batch", "Job"]
DEPLOYMENT, REPLICA_SET = KINDS["apps", "Deployment"], KINDS["apps", "ReplicaSet"]
DRAINABLE_KINDS = {kind.name: kind for kind in _ROWS if kind.is_drainable}

WORKLOAD_RESOURCES = tuple(kind.plural for kind in _ROWS)
DRAINABLE_RESOURCES = tuple(kind.plural for kind in DRAINABLE_KINDS.values())
