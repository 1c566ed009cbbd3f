"""The results of `check` and `scan`, as text and as JSON."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import click
import msgspec

from webhook.cli.common import BAD_INPUT, REFUSED, echo_json
from webhook.core.engine import messages
from webhook.core.model.cluster import Pod
from webhook.core.model.decision import Decision, Exemption, RequestType
from webhook.core.model.errors import InputError
from webhook.core.model.findings import BLOCKS_UPGRADE, Action
from webhook.core.model.objects import Json
from webhook.core.model.request import Request
from webhook.core.model.text import counted, printable, shown
from webhook.manifests.objects import Manifest

_COLOURS = {Action.DENY: "red", Action.WARN: "yellow", Action.AUDIT: "blue"}
_PODS_SHOWN = 5
_WHY_NOT = {
    Exemption.OFF_DEVICE: "it cannot land on a device",
    Exemption.NOT_TARGETING: "it does not ask for a device",
    Exemption.ON_ORDINARY_NODE: "it runs on an ordinary Node",
    Exemption.EXCLUDED_NAMESPACE: "the policy leaves out its namespace",
    Exemption.TRUSTED_USER: "the policy trusts its user",
    Exemption.KUBERNETES_CONTROLLER: "Kubernetes itself writes it",
    Exemption.MIRROR_POD: "it is a Node's own static Pod",
    Exemption.UNCHANGED: "it has not changed",
    Exemption.NOT_JUDGED: "no rule is about it",
    Exemption.NO_RELOAD: "it reloads no device",
}


@dataclass(frozen=True, slots=True)
class Result:
    request: Request
    decision: Decision
    # None for what runs in a cluster.
    manifest: Manifest | None = None
    pods_on_devices: tuple[Pod, ...] = ()

    def line_of(self, path: str = "") -> int | None:
        return self.manifest.place_of(path)[1] if self.manifest else None

    @property
    def file(self) -> str | None:
        return self.manifest.place_of()[0] if self.manifest else None


@dataclass(frozen=True)
class Report:
    results: list[Result]
    # Input that could not be read. The caller has shown these already.
    errors: Sequence[InputError]
    skipped: int = 0
    # The kustomize patches that were left out, each with the folder to build.
    patches: dict[str, str] = field(default_factory=dict)
    # For one namespace or one workload, where silence would leave its owner guessing.
    lists_clean_ones: bool = False

    def finish(self, output: str, fail_on: str, *, aside: bool = False) -> None:
        """Print it, and exit with its status. `aside` leaves standard output to something else."""
        self.echo(output, Action(fail_on), aside=aside)
        if self.errors:
            raise SystemExit(BAD_INPUT)
        actions = {each.action for result in self.results for each in result.decision.findings}
        if any(not Action(fail_on).exceeds(action) for action in actions):
            raise SystemExit(REFUSED)

    def echo(self, output: str, fail_on: Action, *, aside: bool = False) -> None:
        if output == "json":
            results = [_result_json(result) for result in self.results]
            found = {
                "results": results,
                "summary": self._summary(),
                "errors": list(map(str, self.errors)),
            }
            patches = [{"file": file, "build": folder} for file, folder in self.patches.items()]
            echo_json({**found, "patches": patches} if patches else found)
        elif output != "text":
            self._echo_for_ci(output, fail_on)
        elif self.results or not self.errors:
            listed = filter(self._is_listed, self.results)
            lines = [line for result in listed for line in _result_lines(result)]
            lines += [*self._unchecked_lines(), *self._how_to_ask()]
            click.echo("\n".join([*lines, self._last_line()]), err=aside)

    def _is_listed(self, result: Result) -> bool:
        if result.manifest or result.decision.findings or result.pods_on_devices:
            return True
        return self.lists_clean_ones and result.decision.scope is not RequestType.POLICY

    def _how_to_ask(self) -> list[str]:
        for each in self.results:
            if each.manifest and not each.decision.allowed and each.decision.needs_a_request:
                return [messages.how_to_ask(each.request, each.decision)]
        return []

    def _echo_for_ci(self, output: str, fail_on: Action) -> None:
        from webhook.cli.output import ci_formats as ci

        annotations, cases = list(map(ci.annotation_of_error, self.errors)), []
        for result in self.results:
            file, first_line = ci.place_of(result.manifest)
            subject, failures = messages.subject(result.request), list[str]()
            notes = [
                f"unchecked [{each.rule}]: {each.reason}" for each in result.decision.unchecked
            ]
            for each in result.decision.findings:
                _, line = ci.place_of(result.manifest, each.path)
                text = f"{each.message} Fix: {each.fix}"
                annotations.append(
                    ci.Annotation(file, line, each.rule, each.action, f"{subject}: {text}")
                )
                reported = f"{file}:{line}: {each.action} [{each.rule}] {text}"
                (notes if fail_on.exceeds(each.action) else failures).append(reported)
            cases.append(ci.Case(file, first_line, subject, failures, notes))
        unchecked = list(self._unchecked_lines())
        if output == "sarif":
            echo_json(ci.sarif(annotations, unchecked, is_whole=not self.errors))
        elif output == "junit":
            click.echo(ci.junit("cvk-guard check", cases, self.errors))
        else:
            click.echo("\n".join([*ci.github(annotations, unchecked), self._last_line()]))

    def _summary(self) -> dict[str, int]:
        decisions = [result.decision for result in self.results]
        return {
            "checked": len(decisions),
            "refused": sum(not decision.allowed for decision in decisions),
            "warned": sum(bool(decision.with_action(Action.WARN)) for decision in decisions),
            "patched": sum(bool(decision.patch) for decision in decisions),
            "unchecked": sum(bool(decision.unchecked) for decision in decisions),
            "skipped": self.skipped,
            "errors": len(self.errors),
        }

    def _unchecked_lines(self) -> Iterator[str]:
        """One line for each cause, which is often the same for every object."""
        rules: dict[str, dict[str, None]] = {}
        subjects: dict[str, dict[str, None]] = {}
        for result in self.results:
            for entry in result.decision.unchecked:
                rules.setdefault(entry.reason, {})[f"[{entry.rule}]"] = None
                subjects.setdefault(entry.reason, {})[messages.subject(result.request)] = None
        for reason, (first, *others) in subjects.items():
            whom = f"{first} and {len(others)} more" if others else first
            yield f"unchecked {' '.join(rules[reason])} for {whom}: {reason}."
        for file, folder in self.patches.items():
            yield printable(
                f"unchecked: {file} is a kustomize patch. To check what it makes: "
                f"kustomize build {shlex.quote(folder)} | cvk-guard check -"
            )

    def _last_line(self) -> str:
        summary = self._summary()
        parts = [f"{summary['refused']} refused", f"{summary['warned']} with warnings"]
        rules = ({each.rule for each in result.decision.findings} for result in self.results)
        if blocking := sum(BLOCKS_UPGRADE in each for each in rules):
            parts.append(f"{blocking} in the way of an upgrade")
        if summary["unchecked"]:
            parts.append(f"{summary['unchecked']} not fully checked")
        line = f"Checked {counted(summary['checked'], 'object')}: {', '.join(parts)}."
        if self.skipped:
            line += f" Skipped {self.skipped} of other kinds."
        if self.patches:
            line += f" Left out {counted(len(self.patches), 'patch file')}."
        if self.errors:
            line += f" {counted(len(self.errors), 'input')} could not be read."
        return line


def _result_json(result: Result) -> Json:
    request, decision = result.request, result.decision
    pods = [{"name": pod.name, "node": pod.node} for pod in result.pods_on_devices]
    return {
        "file": result.file,
        "line": result.line_of(),
        "kind": request.kind,
        "namespace": request.namespace,
        "name": request.object_name,
        "allowed": decision.allowed,
        "scope": decision.scope,
        "patch": decision.patch,
        "findings": [
            {**msgspec.to_builtins(finding), "line": result.line_of(finding.path)}
            for finding in decision.findings
        ],
        "unchecked": decision.unchecked,
        **({} if result.manifest else {"podsOnDevices": pods}),
    }


def _result_lines(result: Result) -> list[str]:
    manifest, decision, pods = result.manifest, result.decision, result.pods_on_devices
    head = f"{messages.subject(result.request)} {_verdict(result)}".rstrip()
    if manifest:
        head = f"{printable(result.file or '')}:{result.line_of()}: {head}"
    lines = [head]
    for finding in decision.findings:
        action = click.style(finding.action, fg=_COLOURS[finding.action], bold=True)
        place = f"line {result.line_of(finding.path)}: " if manifest else ""
        lines.append(f"  {place}{action} [{finding.rule}] {finding.message}")
        lines.append(f"      Fix: {finding.fix}")
    if pods:
        named = ", ".join(shown(f"{pod.name} on {pod.node}") for pod in pods[:_PODS_SHOWN])
        more = ", ..." if len(pods) > _PODS_SHOWN else ""
        lines.append(f"  {counted(len(pods), 'Pod')} on devices: {named}{more}")
    return lines


def _verdict(result: Result) -> str:
    decision = result.decision
    verb, gets = ("is", "gets") if result.manifest else ("would be", "would get")
    if decision.scope is RequestType.POLICY:
        return ""
    if decision.scope is RequestType.UNKNOWN and not decision.findings:
        return "is not checked"
    if not decision.allowed:
        return click.style(f"{verb} refused", fg="red", bold=True)
    if decision.scope is RequestType.EXCEPTION and not decision.findings:
        return "is approved"
    if isinstance(decision.scope, Exemption):
        return f"is not checked, because {_WHY_NOT[decision.scope]}"
    label = f", and {gets} the drain-safe label" if decision.adds_label else ""
    if not (result.manifest or decision.findings or decision.unchecked):
        return f"would be admitted{label}, and blocks no upgrade"
    return f"{verb} admitted{label}"
