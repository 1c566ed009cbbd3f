"""The engine's answer."""

from enum import Enum

from msgspec import Struct

from webhook.core.model.findings import Action, Answer, Finding, Unchecked
from webhook.core.model.objects import Json
from webhook.core.snapshot.state import ResourceKind


class Scope(Enum):
    """Why a request was, or was not, put to the rules."""

    MAY_LAND = "may-land"
    TARGETS_DEVICE = "targets-device"
    OFF_DEVICE = "off-device"
    NOT_TARGETING = "not-targeting-devices"
    ON_ORDINARY_NODE = "on-ordinary-node"
    EXCLUDED_NAMESPACE = "excluded-namespace"
    TRUSTED_USER = "trusted-user"
    KUBERNETES_CONTROLLER = "kubernetes-controller"
    MIRROR_POD = "mirror-pod"
    UNCHANGED = "unchanged"
    NOT_JUDGED = "not-judged"
    PDB = "budget"
    ADVICE = "advice"
    FENCE = "fence"
    DEVICE_OPERATION = "device-operation"
    NO_RELOAD = "no-reload"
    CAMPAIGN = "campaign"
    POLICY = "policy"
    UNKNOWN = "unknown"

    @property
    def is_in(self) -> bool:
        return self in _IN_SCOPE


_IN_SCOPE = (Scope.MAY_LAND, Scope.TARGETS_DEVICE)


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
    awaits: ResourceKind | None = None
    # The rules that ran, and what those that ask about the whole cluster found.
    evaluated: tuple[str, ...] = ()
    answers: dict[str, tuple[Answer, ...]] = {}
    # Rules whose every finding was dropped, since another rule refuses the same field.
    deferred: tuple[str, ...] = ()

    @property
    def allowed(self) -> bool:
        return not (self.findings and self.with_action(Action.DENY))

    @property
    def adds_label(self) -> bool:
        return any(step["op"] == "add" and "drain-safe" in str(step) for step in self.patch)

    def with_action(self, action: Action) -> list[Finding]:
        return [finding for finding in self.findings if finding.action is action]
