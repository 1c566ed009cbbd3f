"""Whose each app on a device is, and so whether the device is idle."""

from collections import Counter
from collections.abc import Iterable
from enum import StrEnum

from msgspec import Struct

from webhook.core.model.cluster import Pod
from webhook.core.model.readings import App, Reading
from webhook.core.model.text import counted, listed, shown


class Ownership(StrEnum):
    OWNED = "owned"
    ORPHAN = "orphan"
    FOREIGN = "foreign"
    INCONSISTENT = "inconsistent"


class SortedApp(Struct, frozen=True):
    app: App
    ownership: Ownership
    pod: Pod | None = None

    @property
    def title(self) -> str:
        app = self.app
        whose = f"{self.pod.namespace}/{self.pod.name}" if self.pod else app.pod
        details = (app.state or "configured only", f"of Pod {shown(whose)}" if whose else "")
        return f"{shown(app.id)} ({', '.join(filter(None, details))})"


def sort_apps(reading: Reading, pods: Iterable[Pod]) -> list[SortedApp]:
    """`pods` are all that are bound to the device's Node. A name can be reused, so UIDs match."""
    by_uid = {pod.uid.replace("-", ""): pod for pod in pods}
    return [_sorted(app, by_uid) for app in reading.apps]


def _sorted(app: App, by_uid: dict[str, Pod]) -> SortedApp:
    if app.contradiction:
        return SortedApp(app, Ownership.INCONSISTENT)
    if not app.pod_uid:
        return SortedApp(app, Ownership.FOREIGN)
    pod = by_uid.get(app.pod_uid)
    return SortedApp(app, Ownership.OWNED if pod else Ownership.ORPHAN, pod)


def doubt_about(reading: Reading) -> str:
    """Why a device that was asked cannot be called idle, whatever its apps."""
    nameless = "its configuration has an app with no name" if reading.nameless_entries else ""
    return reading.failure or nameless


def state_of(reading: Reading, apps: list[SortedApp]) -> tuple[str, str]:
    """`idle`, `busy` or `unknown`, and the reason. As to CVK, an app counts in any state."""
    if doubt := reading.not_read or doubt_about(reading):
        return "unknown", doubt
    iox = ", and IOx is off" if reading.iox_enabled is False else ""
    if not apps:
        return "idle", f"no apps{iox}"
    counts = Counter(each.ownership for each in apps)
    return "busy", listed(counted(n, f"{kind} app") for kind, n in sorted(counts.items())) + iox
