"""Requests that would reload or disrupt a device: one hand-made operation, or a campaign."""

from msgspec.structs import replace

from webhook.core.cvk.campaigns import targets_of
from webhook.core.cvk.reloads import (
    APPROVALS,
    HARMLESS_ACTIONS,
    HARMLESS_STRATEGIES,
    KILL_PROCESS,
    STOPS,
)
from webhook.core.engine.context import ReviewContext
from webhook.core.engine.running import apply_rules
from webhook.core.engine.unjudged import past_limits
from webhook.core.kube.callers import COLLECTORS, CONTROLLER_USERS
from webhook.core.kube.cvk_objects import read_action, read_upgrade
from webhook.core.kube.rollouts import read_rollout
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.cvk import ACTION, DEVICE, OPS_GROUP, ROLLOUT, UPGRADE
from webhook.core.model.decision import Decision, Exemption, RequestType
from webhook.core.model.paths import value_at
from webhook.core.model.readings import Needs
from webhook.core.model.request import Phase, Request
from webhook.core.model.text import quoted
from webhook.core.rules.base import OVERRIDE, CampaignCase, DisruptionCase, OperationCase

_KINDS = (UPGRADE[1], ACTION[1], ROLLOUT[1])
_WORDS = {"Reload": "this upgrade", "Reboot": "this reboot", "FactoryReset": "this reset"}


def concerns(request: Request) -> bool:
    if (request.group, request.kind) == DEVICE:
        return request.operation == "DELETE" and request.phase is Phase.VALIDATE
    return (
        request.group == OPS_GROUP
        and request.kind in _KINDS
        and request.phase is Phase.VALIDATE
        and request.operation in ("CREATE", "UPDATE")
        and not request.subresource
    )


def review(context: ReviewContext) -> Decision:
    """Devices live in any namespace, so excluded ones are judged too."""
    case = _case(context)
    if isinstance(case, Exemption):
        return Decision(case)
    if isinstance(case, DisruptionCase):
        return apply_rules(context, RequestType.DEVICE_OPERATION, {DisruptionCase: case})
    if context.request.excesses:
        is_advice = isinstance(case, CampaignCase)
        return past_limits(context.request.excesses, (), context.policy, never_refuses=is_advice)
    if isinstance(case, CampaignCase):
        return apply_rules(context, RequestType.CAMPAIGN, {CampaignCase: case})
    # A changed spec can start another reload, so the old object excuses nothing.
    decision = apply_rules(context, RequestType.DEVICE_OPERATION, {OperationCase: case})
    is_known = (context.request.namespace, case.device) in context.snapshot.records[
        ResourceKind.DEVICES
    ]
    return decision if is_known else replace(decision, awaits=ResourceKind.DEVICES)


def needs(context: ReviewContext) -> Needs | None:
    case, snapshot = _case(context), context.snapshot
    if isinstance(case, Exemption):
        return None
    if not context.rules.about(type(case)):
        return None
    if not isinstance(case, CampaignCase):
        device = snapshot.records[ResourceKind.DEVICES].get(
            (context.request.namespace, case.device)
        )
        return Needs((device,), afresh=True) if device else None
    targets = targets_of(case.rollout, case.namespace, snapshot)
    return Needs(tuple(targets), fleet_policy=True)


def _case(context: ReviewContext) -> OperationCase | DisruptionCase | CampaignCase | Exemption:
    request = context.request
    if request.user.username in context.policy.trusted_users:
        return Exemption.TRUSTED_USER
    if request.operation == "DELETE":
        # A refusal would keep a namespace or an owner from ever going.
        if request.user.username in (*COLLECTORS, *CONTROLLER_USERS):
            return Exemption.KUBERNETES_CONTROLLER
        if value_at(request.old_object, ("metadata", "deletionTimestamp")):
            return Exemption.UNCHANGED
        # A deletion of a collection names each object in the object alone.
        name = request.name or str(value_at(request.old_object, ("metadata", "name")))
        return DisruptionCase(name, True, context.lookups, context.fetched)
    new, old = request.object, request.old_object if request.operation == "UPDATE" else None
    if old is not None and request.keeps(("spec",)):
        return Exemption.UNCHANGED
    if request.kind == ROLLOUT[1]:
        if old is not None and not _approves(new, old):
            return Exemption.UNCHANGED
        activates = old is not None and not value_at(old, ("spec", "activationApproval"))
        name, rollout = request.object_name, read_rollout(new, activates=activates)
        return CampaignCase(
            request.namespace, name, rollout, context.snapshot, context.fetched, context.now
        )
    is_upgrade = request.kind == UPGRADE[1]
    operation = read_upgrade(new) if is_upgrade else read_action(new)
    if not is_upgrade and operation.effect == KILL_PROCESS:
        return DisruptionCase(operation.device, False, context.lookups, context.fetched)
    if operation.effect in (HARMLESS_STRATEGIES if is_upgrade else HARMLESS_ACTIONS):
        return Exemption.NO_RELOAD
    override = value_at(new, ("metadata", "annotations", OVERRIDE))
    return OperationCase(
        device=operation.device,
        what=_WORDS.get(operation.effect, quoted(operation.effect)),
        user=request.user,
        override=override if isinstance(override, str) else None,
        lookups=context.lookups,
        fetched=context.fetched,
    )


def _approves(new: object, old: object) -> bool:
    def is_newly_set(*steps: str) -> bool:
        return bool(value_at(new, ("spec", *steps))) and not value_at(old, ("spec", *steps))

    stops = any(is_newly_set("control", each) for each in STOPS)
    return any(map(is_newly_set, APPROVALS)) and not stops
