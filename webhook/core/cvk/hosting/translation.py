"""The fields of a Pod spec that are lost, or fail, on their way to a device."""

import re
from collections.abc import Callable, Iterator
from typing import Any

from webhook.core.cvk.hosting.platforms import (
    PACKAGE_DESTINATION,
    PLATFORMS,
    Platform,
    Trouble,
    is_url,
)
from webhook.core.kube.decode import mapping_at, read
from webhook.core.kube.demand import requests_of
from webhook.core.kube.quantities import thousandths
from webhook.core.model.errors import FieldError, MissingStateError
from webhook.core.model.findings import Violation
from webhook.core.model.objects import Json, Record, Resources
from webhook.core.model.paths import Steps, format_path, value_at
from webhook.core.model.workload import Workload

_LONGEST_POD_NAME = 204
# A variable's name and value, on two lines, that pass everywhere.
_is_plain = re.compile(r"[A-Za-z_][0-9A-Za-z_]{0,63}\n[0-9A-Za-z_ ./:=,@-]{1,128}").fullmatch
_SECONDS_OR_DURATION = re.compile(r"[+-]?(\d+|((\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h))+)")
_PACKAGE_TIMEOUT = "cisco.io/apphost-package-timeout"
_TOKEN_VOLUME = "kube-api-access-"

_POD_IGNORED = ("initContainers", "hostNetwork", "securityContext", "dnsConfig")
_POD_DEFAULTS = {"dnsPolicy": "ClusterFirst", "restartPolicy": "Always"}
_CONTAINER_IGNORED = frozenset(
    {
        *("command", "args", "workingDir", "lifecycle", "ports", "securityContext"),
        *("livenessProbe", "readinessProbe", "startupProbe"),
    }
)


class _Variable(Record, frozen=True):
    name: str = ""
    value: str = ""
    value_from: Json = {}


class _Container(Record, frozen=True):
    image: str = ""
    image_pull_policy: str = ""
    env: tuple[_Variable, ...] = ()
    env_from: tuple[Any, ...] = ()
    resources: Resources = Resources()


class _Containers(Record, frozen=True):
    containers: tuple[_Container, ...] = ()


def problems(workload: Workload, platform_labels: frozenset[str]) -> Iterator[Violation]:
    """With no label, the platform is not known, and only what holds on every one is reported."""
    if not platform_labels:
        return _Translation(workload, []).problems()
    platforms = [PLATFORMS[each] for each in sorted(platform_labels) if each in PLATFORMS]
    return _Translation(workload, platforms).problems() if platforms else iter(())


class _Translation:
    def __init__(self, workload: Workload, platforms: list[Platform]) -> None:
        self._workload = workload
        self._template = workload.kind.template
        self._holder = mapping_at(workload.raw, self._template)
        self._spec: Json = self._holder.get("spec") or {}
        self._is_known = bool(platforms)
        self._platforms = platforms or list(PLATFORMS.values())

    def problems(self) -> Iterator[Violation]:
        yield from self._check_pod()
        yield from self._check_metadata()
        try:
            containers = read(self._spec, (), _Containers).containers
        except FieldError as error:
            raise MissingStateError(str(error).removesuffix(".")) from None
        for index, container in enumerate(containers):
            steps = ("spec", "containers", index)
            yield from self._check_container(steps, container)
            yield from self._check_environment(steps, container)

    def _check_pod(self) -> Iterator[Violation]:
        spec = self._spec
        for key in filter(spec.get, _POD_IGNORED):
            yield self._ignored(("spec", key))
        # A Job must set a restartPolicy, so that is no choice of its author's.
        forced = "restartPolicy" if self._workload.kind.runs_to_completion else None
        for key, default in _POD_DEFAULTS.items():
            if spec.get(key) not in (None, "", default) and key != forced:
                yield self._ignored(("spec", key))
        for index in range(len(self._workload.pod.volumes)):
            # The cache's record of a volume may lack its name.
            name = str(value_at(spec, ("volumes", index, "name")))
            if not (self._workload.is_pod and name.startswith(_TOKEN_VOLUME)):
                yield self._ignored(("spec", "volumes", index), "remove it and its mounts", name)
        if spec.get("imagePullSecrets"):
            unused = ("is never read", "remove it")
            yield from self._failing(
                ("spec", "imagePullSecrets"), lambda on: None if on.reads_pull_secrets else unused
            )
        count = len(self._workload.pod.containers)
        too_many = ("has more containers than a device takes by default, 4", "split the Pod")
        if count > 1:
            yield from self._failing(
                ("spec", "containers"),
                lambda on: too_many if count > (on.most_containers or count) else None,
            )

    def _check_metadata(self) -> Iterator[Violation]:
        workload = self._workload
        suffix = workload.kind.pod_name_suffix
        # Generated names are cut to 63 characters.
        if suffix is not None and len(workload.meta.name) + suffix > _LONGEST_POD_NAME:
            problem = f"gives a Pod name above {_LONGEST_POD_NAME} characters, which fails."
            yield Violation(path="metadata.name", problem=problem, fix="shorten it.", value="name")
        steps = ("metadata", "annotations")
        annotations = (self._holder.get("metadata") or {}).get("annotations")
        if not isinstance(annotations, dict):
            return
        if (destination := annotations.get(PACKAGE_DESTINATION)) is not None:
            yield from self._failing(
                (*steps, PACKAGE_DESTINATION), lambda on: on.destination(str(destination))
            )
        timeout = annotations.get(_PACKAGE_TIMEOUT)
        if timeout is not None and not _SECONDS_OR_DURATION.fullmatch(str(timeout)[:64]):
            problem = "is no duration, so the device waits 180 s"
            yield self._found((*steps, _PACKAGE_TIMEOUT), problem, 'write it as "300" or "5m"')

    def _check_container(self, steps: Steps, container: _Container) -> Iterator[Violation]:
        raw = self._spec["containers"][steps[-1]] or {}
        for key in sorted(_CONTAINER_IGNORED.intersection(raw)):
            if raw[key]:
                fix = "build it into the image" if key in ("command", "args") else "remove it"
                yield self._ignored((*steps, key), fix)
        image, resources = container.image, container.resources
        yield from self._failing((*steps, "image"), lambda on: on.image(image))
        if container.image_pull_policy == "Never" and is_url(image):
            problem = "is Never, so an image with a URL fails on the device"
            yield self._found((*steps, "imagePullPolicy"), problem, "use IfNotPresent")
        path = f"{self._workload.kind.spec_path}.containers[{steps[-1]}].resources"
        for resource, amount in requests_of(resources, path).items():
            side = "requests" if resource in resources.requests else "limits"
            yield from self._failing(
                (*steps, "resources", side, resource), Platform.request, resource, amount
            )
        if "cpu" in resources.limits:
            cpu, over = thousandths(resources.limits, path)["cpu"], ("is above 1 core", "lower it")
            yield from self._failing(
                (*steps, "resources", "limits", "cpu"),
                lambda on: over if cpu > (on.most_cpu_limit or cpu) else None,
            )

    def _check_environment(self, steps: Steps, container: _Container) -> Iterator[Violation]:
        unreliable, by_key = "is not reliable on a device", "use secretKeyRef or configMapKeyRef"
        if container.env_from:
            yield self._found((*steps, "envFrom"), unreliable, f"{by_key} for each variable")
        for index, variable in enumerate(container.env):
            name, value = variable.name, variable.value
            if _is_plain(f"{name}\n{value}"):
                continue
            if not (name.isidentifier() and name.isascii()):
                problem = "is not of letters, digits and _, which fails on the device"
                yield self._found((*steps, "env", index, "name"), problem, "rename it", name)
            if not variable.value_from.keys().isdisjoint(("fieldRef", "resourceFieldRef")):
                fix = f"give a plain value, or {by_key}"
                yield self._found((*steps, "env", index, "valueFrom"), unreliable, fix, name)
            elif not value and not variable.value_from:
                problem = "is empty, and the device drops an empty variable"
                yield self._found((*steps, "env", index), problem, "give it a value", name)
            else:
                yield from self._failing(
                    (*steps, "env", index, "value"), lambda on, n, v: on.env(n, v), name, value
                )

    def _failing(
        self, steps: Steps, check: Callable[..., Trouble], *arguments: object
    ) -> list[Violation]:
        first = None
        for platform in self._platforms:
            trouble = check(platform, *arguments)
            if trouble and self._is_known:
                return [self._found(steps, f"{trouble[0]} (on {platform.name})", trouble[1])]
            if not (trouble or self._is_known):
                return []
            first = first or trouble
        return [self._found(steps, *first)] if first else []

    def _ignored(self, steps: Steps, fix: str = "remove it", name: str = "") -> Violation:
        return self._found(steps, "is never read by a device", fix, name)

    def _found(self, steps: Steps, problem: str, fix: str, name: str = "") -> Violation:
        field = tuple(step for step in steps if isinstance(step, str))
        return Violation(
            path=format_path((*self._template, *steps)),
            problem=f"{problem}.",
            fix=f"{fix}.",
            value=(field, problem, name),
        )
