"""What only a scan finds: misplaced Pods, Nodes unlike their description, and stale exceptions."""

from datetime import UTC, datetime

from msgspec import UNSET

from webhook.core.engine.unjudged import SHRINK
from webhook.core.kube.kinds import DEPLOYMENT
from webhook.core.model.cluster import Pod, Reduced
from webhook.core.model.decision import Decision, RequestType
from webhook.core.model.findings import UNREADABLE, Action, Finding, Unchecked, Violation
from webhook.core.model.text import quoted
from webhook.core.policy.compiled import Policy
from webhook.core.policy.document import ExceptionSpec
from webhook.core.policy.grading import grade
from webhook.core.policy.manager import MANAGER_ACCOUNT, TRUST_FIX, manager_in, untrusted_manager
from webhook.core.rules.base import WorkloadCase
from webhook.core.rules.registry import RULES
from webhook.core.scheduling.placement_case import PlacementCase
from webhook.core.snapshot.state import Snapshot


def misplaced_finding(pod: Pod) -> Finding:
    return _warning(
        "stale-placement",
        "spec.nodeName",
        f"Pod {quoted(pod.name)} runs on {quoted(pod.node)}, which does not meet its nodeSelector "
        "or required node affinity.",
        "restore the Node's labels, or delete the Pod so that it is scheduled again.",
    )


def description_finding(name: str, problem: str) -> Finding:
    return _warning(
        "device-description",
        "",
        f"Device Node {quoted(name)} {problem}, so an off-device workload could land on it.",
        "change the CiscoDevice, or the policy's scope.deviceNodes.",
    )


def managers_in(snapshot: Snapshot) -> list[tuple[str, str]]:
    """The namespace and name of each Deployment that runs as CVK's manager would."""
    deployments = snapshot.records[DEPLOYMENT.plural].items()
    return sorted(key for key, e in deployments if e.pod.service_account_name == MANAGER_ACCOUNT)


def manager_notices(policy: Policy, snapshot: Snapshot) -> dict[str, str]:
    """By namespace, for each Deployment that runs as a manager that is not trusted."""
    running = {namespace for namespace, _ in managers_in(snapshot)}
    notices = {each: untrusted_manager(manager_in(each), policy) for each in sorted(running)}
    return {namespace: notice for namespace, notice in notices.items() if notice}


def manager_finding(notice: str) -> Finding:
    return _warning("untrusted-manager", "", notice, TRUST_FIX)


def reduced_finding(reduced: Reduced, policy: Policy, *, is_judged: bool) -> Finding:
    """What is judged would be refused, if it were created now."""
    violation = Violation(path="", problem=f"{reduced}.", fix=SHRINK, value=None)
    return grade(UNREADABLE, Action.DENY if is_judged else Action.WARN, violation, policy)


def exception_decision(
    exception: ExceptionSpec, now: datetime, is_used: bool, is_complete: bool, unchecked: set[str]
) -> Decision | None:
    named = f"Exception {quoted(exception.name)}"
    if exception.expires < now.astimezone(UTC).date():
        message = f"{named} expired on {exception.expires}."
        finding = _warning("exception-expired", "expires", message, "remove it, or renew it.")
        return Decision(RequestType.POLICY, (finding,))
    if is_used:
        return None
    reason = None if is_complete else "this scan saw only part of the cluster"
    if (exception.match.users, exception.match.groups) != (UNSET, UNSET):
        reason = "a scan sees no callers"
    elif not unchecked.isdisjoint(exception.rules):
        reason = "one of its rules could not be checked everywhere"
    elif any(
        RULES[rule].case not in (WorkloadCase, PlacementCase)
        for rule in exception.rules
        if rule in RULES
    ):
        reason = "a scan sees no writes of budgets, no Bindings and no device operations"
    if reason:
        return Decision(RequestType.POLICY, unchecked=(Unchecked("exception-unused", reason),))
    message = f"{named} covers nothing that runs now."
    return Decision(
        RequestType.POLICY, (_warning("exception-unused", "match", message, "remove it."),)
    )


def _warning(rule: str, path: str, message: str, fix: str) -> Finding:
    return Finding(rule=rule, action=Action.WARN, path=path, message=message, fix=fix)
