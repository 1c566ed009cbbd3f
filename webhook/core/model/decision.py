"""The engine's answer."""

from collections.abc import Sequence
from enum import StrEnum
from typing import Any, NamedTuple

from msgspec import Struct

from webhook.core.model.exceptions import Asking
from webhook.core.model.findings import Action, Answer, Finding, Unchecked
from webhook.core.model.objects import Json


class Exemption(StrEnum):
    """Why a request was not put to the rules."""

    OFF_DEVICE = "off-device"
    NOT_TARGETING = "not-targeting-devices"
    ON_ORDINARY_NODE = "on-ordinary-node"
    EXCLUDED_NAMESPACE = "excluded-namespace"
    TRUSTED_USER = "trusted-user"
    KUBERNETES_CONTROLLER = "kubernetes-controller"
    MIRROR_POD = "mirror-pod"
    UNCHANGED = "unchanged"
    NOT_JUDGED = "not-judged"
    NO_RELOAD = "no-reload"


class RequestType(StrEnum):
    """What a request that was judged is about."""

    # These two are workloads.
    MAY_LAND = "may-land"
    TARGETS_DEVICE = "targets-device"
    PDB = "budget"
    ADVICE = "advice"
    # A dry run of a workload as it is, which asks what stands against it now.
    CURRENT = "current"
    FENCE = "fence"
    DEVICE_OPERATION = "device-operation"
    CAMPAIGN = "campaign"
    POLICY = "policy"
    EXCEPTION = "exception"
    UNKNOWN = "unknown"


# Records and JSON output have either under `scope`.
Scope = Exemption | RequestType
IN_SCOPE = (RequestType.MAY_LAND, RequestType.TARGETS_DEVICE)


class Read(NamedTuple):
    """One question that a review put to the snapshot."""

    subject: str
    argument: Any
    answer: Any


class Fault(Struct, frozen=True):
    """Something that kept a request from being judged, for the log and the metrics."""

    rule: str
    # None when the input was at fault and our code was not.
    crash: Exception | None = None


class Decision(Struct, frozen=True):
    scope: Scope
    findings: tuple[Finding, ...] = ()
    patch: tuple[Json, ...] = ()
    unchecked: tuple[Unchecked, ...] = ()
    faults: tuple[Fault, ...] = ()
    # Objects that were perhaps created a moment ago, and would change this answer.
    awaits: str | None = None
    # The rules that ran, and what those that ask about the whole cluster found.
    evaluated: tuple[str, ...] = ()
    answers: dict[str, tuple[Answer, ...]] = {}
    # Rules whose every finding was dropped, since another rule refuses the same field.
    deferred: tuple[str, ...] = ()
    # Those of them that would refuse, if that other rule did not.
    unsaid_refusals: tuple[str, ...] = ()
    # Rules that a real write did not need: advice for a refusal, or for what has not changed.
    skipped: tuple[str, ...] = ()
    asking: Asking | None = None
    # What an override kept a rule from finding. Only the record has these.
    waived: tuple[Finding, ...] = ()
    adds_label: bool = False
    reads: Sequence[Read] = ()

    @property
    def allowed(self) -> bool:
        return not (self.findings and self.with_action(Action.DENY))

    @property
    def is_in_scope(self) -> bool:
        """Whether it is about a workload that the rules apply to."""
        return self.scope in IN_SCOPE

    @property
    def needs_a_request(self) -> bool:
        """Whether a PolicyException could cover it, and none that waits for approval does yet."""
        is_asked_for = all(each.requested for each in self.findings if each.is_forbidden)
        return bool(self.asking and self.asking.rules) and not is_asked_for

    def with_action(self, action: Action) -> list[Finding]:
        return [finding for finding in self.findings if finding.action is action]
