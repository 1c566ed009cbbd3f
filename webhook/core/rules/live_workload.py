"""A hand-made upgrade, reboot or reset. CVK's own workload gate does not run for these."""

from collections.abc import Iterator
from typing import Annotated, Literal

from msgspec import Meta
from msgspec.structs import replace

from webhook.core.cvk.apps import Ownership, doubt_about, sort_apps
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.cvk import MANAGED, Device
from webhook.core.model.errors import MissingStateError
from webhook.core.model.findings import Action, Violation
from webhook.core.model.readings import NOT_ASKED
from webhook.core.model.text import counted, quoted, shown, some_of
from webhook.core.rules.base import OVERRIDE, OperationCase, Rule, Settings
from webhook.core.snapshot.state import Source

_PATH = "spec.deviceRef.name"


class LiveSettings(Settings, frozen=True):
    foreign_apps: Annotated[
        Literal["warn", "deny"], Meta(description="The action for apps that CVK did not install.")
    ] = "warn"
    unread_devices: Annotated[
        Literal["warn", "deny"],
        Meta(description="The action for a device that cvk-guard is not set up to read."),
    ] = "warn"
    override_groups: Annotated[
        tuple[str, ...],
        Meta(description=f"Groups whose members may go ahead with the annotation {OVERRIDE}."),
    ] = ()


def check(case: OperationCase, settings: LiveSettings) -> Iterator[Violation]:
    may_override = not set(case.user.groups).isdisjoint(settings.override_groups)
    reason = (case.override or "").strip()
    for violation in _violations(case, settings):
        if may_override and reason:
            note = f" Overridden by {quoted(case.user.username)}: {quoted(reason)}."
            yield replace(violation, problem=violation.problem + note, override_reason=reason)
        elif violation.is_mild:
            yield violation
        else:
            hint = _override_hint(settings, may_override)
            hint = f" Your override was ignored.{hint}" if reason else hint
            yield replace(violation, fix=violation.fix + hint)


def _override_hint(settings: LiveSettings, may_override: bool) -> str:
    if may_override:
        return f' To go ahead anyway, add the annotation {OVERRIDE}: "<reason>".'
    key = "rules.live-workload.overrideGroups"
    if settings.override_groups:
        groups = some_of([quoted(each) for each in settings.override_groups])
        return f" The annotation {OVERRIDE} counts only from members of {key}: {groups}."
    return f" No override is set up: {OVERRIDE} counts only from members of {key}, which is empty."


def _violations(case: OperationCase, settings: LiveSettings) -> Iterator[Violation]:
    lookups = case.lookups
    try:
        lookups.require(ResourceKind.DEVICES, ResourceKind.PODS)
        if lookups.source is Source.FILES:
            lookups.get(ResourceKind.DEVICES, case.device, "CiscoDevice")
        device: Device | None = lookups.find(ResourceKind.DEVICES, case.device)
    except MissingStateError as error:
        if lookups.source is not Source.CLUSTER:
            raise
        # A reload cannot be taken back, so here "unchecked" would be the wrong way to fail.
        yield _found(case, f"may hold Pods: {error}.", "try again in a moment.", "cluster")
        return
    if device is None:
        namespace = quoted(lookups.namespace)
        problem = f"is no CiscoDevice in namespace {namespace}, so it cannot be asked."
        yield _found(case, problem, "correct the name, or create the device first.", "absent")
    else:
        yield from _on_device(case, device, settings)


def _on_device(case: OperationCase, device: Device, settings: LiveSettings) -> Iterator[Violation]:
    pods, stops = case.lookups.pods_on(device.node), f"{case.what} would stop"
    if active := [shown(f"{pod.namespace}/{pod.name}") for pod in pods if pod.is_active]:
        problem = f"holds {counted(len(active), 'Pod')} that {stops}: {some_of(active)}."
        fix = f"move them first, for example with `kubectl drain {shown(device.node)}`."
        if _is_managed(case, device):
            fix = "CVK manages this device, and reloads it only in a campaign, which can move Pods."
        yield _found(case, problem, fix, "pods")

    reading = case.fetched.reading_of(device)
    apps = sort_apps(reading, pods)
    foreign = [each.title for each in apps if each.ownership is Ownership.FOREIGN]
    if ours := [f"{e.ownership} {e.title}" for e in apps if e.ownership is not Ownership.FOREIGN]:
        problem = f"reports {counted(len(ours), 'app')} that {stops}: {some_of(ours)}."
        fix = (
            "an owned app goes with its Pod. For any other, run `app-hosting stop appid NAME` on "
            "the device, and then the same with `deactivate` and `uninstall`."
        )
        yield _found(case, problem, fix, "apps")
    if foreign:
        problem = (
            f"reports {counted(len(foreign), 'foreign app')} that {stops}: {some_of(foreign)}."
        )
        fix = "remove them on the device, or tell their owners."
        yield _found(case, problem, fix, "foreign", is_mild=settings.foreign_apps == "warn")
    if doubt := doubt_about(reading):
        problem = f"could not be read, so it may hold apps: {doubt}."
        yield _found(case, problem, "fix that, and try again.", "failure")
    if reading.cause == NOT_ASKED:
        raise MissingStateError("the device was not asked")
    if reading.not_read:
        problem = f"was not asked, so it may hold other apps: {reading.not_read}."
        fix = "have your platform team set that up."
        yield _found(case, problem, fix, "unread", is_mild=settings.unread_devices == "warn")


def _is_managed(case: OperationCase, device: Device) -> bool:
    """Then CVK refuses everyone's cordon."""
    node = None if device.is_managed else case.lookups.known_node(device.node)
    return device.is_managed or (node is not None and node.annotations.get(MANAGED) == "true")


def _found(
    case: OperationCase, problem: str, fix: str, value: str, *, is_mild: bool = False
) -> Violation:
    problem = f"{quoted(case.device)} {problem}"
    return Violation(path=_PATH, problem=problem, fix=fix, value=value, is_mild=is_mild)


RULE = Rule(
    id="live-workload",
    finds="an upgrade, reboot or reset of a device that holds a workload, or whose reading fails",
    why="CVK checks for workloads only in a campaign. A hand-made operation reloads the device "
    "under whatever runs there, including apps that Kubernetes does not know of.",
    default=Action.DENY,
    settings=LiveSettings,
    case=OperationCase,
    check=check,
)
