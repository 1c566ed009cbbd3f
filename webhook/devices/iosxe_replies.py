"""IOS-XE's two app-hosting trees, boiled down to a reading. Neither is complete alone."""

import re
from collections import Counter
from typing import TypeVar

import msgspec
from msgspec import Raw, Struct

from webhook.core.model.readings import App, Reading, Room
from webhook.core.model.text import shown
from webhook.devices.credentials import ReadError

CONFIGURATION = "Cisco-IOS-XE-app-hosting-cfg:app-hosting-cfg-data"
OPERATIONAL = "Cisco-IOS-XE-app-hosting-oper:app-hosting-oper-data"

_CVK_ID = re.compile(r"cvk([0-9]{4})_([0-9a-f]{32})")
_LAST_CONTAINER = 127
_LABEL = re.compile(
    r"--label io\.kubernetes\.(pod\.name|pod\.namespace|pod\.uid|container\.name)=(\S*)"
)
_LEADING_LABELS = re.compile(r"(?:\s*--label \S+)*")
_STATE = re.compile(r"[A-Za-z_ -]{0,32}")


class _Node(Struct, frozen=True, rename="kebab"):
    pass


class _Line(_Node, frozen=True):
    line_index: int = 0
    line_run_opts: str = ""


class _Lines(_Node, frozen=True):
    run_opts: tuple[_Line, ...] = ()


class _ConfiguredApp(_Node, frozen=True):
    application_name: str = ""
    run_optss: _Lines = _Lines()


class _ConfiguredApps(_Node, frozen=True):
    app: tuple[_ConfiguredApp, ...] = ()


class Configuration(_Node, frozen=True):
    apps: _ConfiguredApps = _ConfiguredApps()


class _Details(_Node, frozen=True):
    state: str = ""
    docker_run_opts: str = ""


class _InstalledApp(_Node, frozen=True):
    name: str
    details: _Details = _Details()


class _Amount(_Node, frozen=True):
    name: str = ""
    quota: int = 0
    available: int = 0
    # For CPU, the two above are percentages, and these are what apps reserve.
    quota_unit: int | str = 0
    available_unit: int | str = 0


class _Resources(_Node, frozen=True):
    cpu: tuple[_Amount, ...] = ()
    memory: tuple[_Amount, ...] = ()
    storage_device: tuple[_Amount, ...] = ()


class _Globals(_Node, frozen=True):
    iox_enabled: bool | None = None
    iox_caf_status: str = ""

    @property
    def is_running(self) -> bool | None:
        return False if self.iox_caf_status == "iox-stat-no-run" else self.iox_enabled


class Operational(_Node, frozen=True):
    app: tuple[_InstalledApp, ...] = ()
    app_resources: tuple[_Resources, ...] = ()
    app_globals: _Globals = _Globals()


T = TypeVar("T", Configuration, Operational)


def decode(body: bytes, top_key: str, tree: type[T]) -> T:
    """An empty body, `{}` and an empty container all mean no apps."""
    try:
        top = msgspec.json.decode(body.strip() or b"{}", type=dict[str, Raw])
        if top and (top_key not in top or any(key.endswith("errors") for key in top)):
            raise ReadError("odd-reply", "the reply is not the tree that was asked for")
        # Not strict, because 64-bit numbers come as strings.
        return msgspec.json.decode(top[top_key], type=tree, strict=False) if top else tree()
    except msgspec.ValidationError:
        raise ReadError("odd-reply", "the reply does not follow the YANG model") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        raise ReadError("odd-reply", "the reply is not JSON, or is cut off") from None


def reading_of(configuration: Configuration, operational: Operational | None) -> Reading:
    """With no operational data, the apps' states are not known."""
    absent_state = None if operational else ""
    operational = operational or Operational()
    options: dict[str, list[str]] = {}
    for configured in configuration.apps.app:
        # In order, since a later environment value can imitate a label.
        lines = sorted(configured.run_optss.run_opts, key=lambda line: line.line_index)
        text = " ".join(line.line_run_opts for line in lines)
        options.setdefault(configured.application_name, []).append(text)
    nameless = len(options.pop("", ()))
    states = {each.name: each.details.state for each in operational.app}
    for installed in operational.app:
        options.setdefault(installed.name, []).append(installed.details.docker_run_opts)
    claims = {name: _claim(name, texts) for name, texts in options.items()}
    claimants = Counter(filter(None, claims.values()))
    return Reading(
        apps=tuple(
            _app(name, states.get(name, absent_state), texts, claimants[claims[name] or ()] > 1)
            for name, texts in sorted(options.items())
        ),
        nameless_entries=nameless,
        iox_enabled=operational.app_globals.is_running,
        resources=_room(operational.app_resources[0]) if operational.app_resources else {},
    )


def _labels(text: str) -> dict[str, str]:
    return dict(reversed(_LABEL.findall(text)))


def _uid_in(app_id: str) -> str:
    found = _CVK_ID.fullmatch(app_id)
    return found[2] if found and int(found[1]) <= _LAST_CONTAINER else ""


def _claim(app_id: str, texts: list[str]) -> tuple[str, ...] | None:
    container = _labels(" ".join(texts)).get("container.name")
    return (uid, container) if container and (uid := _uid_in(app_id)) else None


def _app(app_id: str, state: str | None, texts: list[str], shares_container: bool) -> App:
    uid, labelled = _uid_in(app_id), [_labels(text) for text in texts]
    contradiction = ""
    if not uid and any(
        each.keys() >= {"pod.uid", "pod.name", "container.name"} for each in labelled
    ):
        contradiction = "has a Pod's labels, but not an ID of CVK's"
    elif uid and any(each.get("pod.uid", uid).replace("-", "") != uid for each in labelled):
        contradiction = "is labelled with another Pod's UID than its ID has"
    elif shares_container:
        contradiction = "claims the same container as another app"
    if state is not None and not (state and _STATE.fullmatch(state)):
        state = "state unknown"
    return App(shown(app_id), state or "", uid, _pod_name(uid, texts), contradiction)


def _pod_name(uid: str, texts: list[str]) -> str:
    """Only from labels that stand ahead of the environment, so no value can leak as a name."""
    for text in texts:
        leading = _LEADING_LABELS.match(text)
        labels = _labels(leading[0] if leading else "")
        is_its_own = uid and labels.get("pod.uid", "").replace("-", "") == uid
        if is_its_own and labels.keys() >= {"pod.namespace", "pod.name"}:
            return shown(f"{labels['pod.namespace']}/{labels['pod.name']}")
    return ""


def _room(resources: _Resources) -> dict[str, Room]:
    room = {}
    if resources.cpu:
        units = str(resources.cpu[0].available_unit), str(resources.cpu[0].quota_unit)
        if all(re.fullmatch(r"[0-9]{1,19}", each) for each in units):
            room["cpuUnits"] = Room(*map(int, units))
    # Apps' disks are on the IOx entry, where there are several.
    storage = sorted(resources.storage_device, key=lambda each: "IOx" not in each.name)
    for key, entries in (("memoryMb", resources.memory), ("storageMb", storage)):
        if entries:
            room[key] = Room(entries[0].available, entries[0].quota)
    return room
