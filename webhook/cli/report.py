"""The results of `check`, as text and as JSON."""

from dataclasses import dataclass

import click
import msgspec

from webhook.manifest.objects import Manifest, Reading
from webhook.model import messages
from webhook.model.decision import Decision, Scope
from webhook.model.findings import Action
from webhook.model.objects import Json
from webhook.model.request import Request
from webhook.model.text import counted, printable

_COLOURS = {Action.DENY: "red", Action.WARN: "yellow", Action.AUDIT: "blue"}


@dataclass(frozen=True, slots=True)
class Result:
    manifest: Manifest
    request: Request
    decision: Decision


def as_json(results: list[Result], reading: Reading) -> Json:
    return {
        "results": [_result_json(result) for result in results],
        "summary": _summary(results, reading),
        "errors": reading.errors,
    }


def as_text(results: list[Result], reading: Reading) -> str:
    lines = [line for result in results for line in _result_lines(result)]
    summary = _summary(results, reading)
    parts = [f"{summary['refused']} refused", f"{summary['warned']} with warnings"]
    if summary["unchecked"]:
        parts.append(f"{summary['unchecked']} not fully checked")
    total = f"Checked {counted(summary['checked'], 'object')}: {', '.join(parts)}."
    if summary["skipped"]:
        total += f" Skipped {summary['skipped']} of other kinds."
    if summary["errors"]:
        total += f" {counted(summary['errors'], 'file')} could not be read."
    return "\n".join([*lines, total])


def _summary(results: list[Result], reading: Reading) -> dict[str, int]:
    decisions = [result.decision for result in results]
    return {
        "checked": len(results),
        "refused": sum(not decision.allowed for decision in decisions),
        "warned": sum(bool(decision.with_action(Action.WARN)) for decision in decisions),
        "patched": sum(bool(decision.patch) for decision in decisions),
        "unchecked": sum(bool(decision.unchecked) for decision in decisions),
        "skipped": len(reading.manifests) - len(results) + reading.other_documents,
        "errors": len(reading.errors),
    }


def _result_json(result: Result) -> Json:
    manifest, request, decision = result.manifest, result.request, result.decision
    return {
        "file": manifest.file,
        "line": manifest.line_of(),
        "kind": request.kind,
        "namespace": request.namespace,
        "name": request.object_name,
        "allowed": decision.allowed,
        "scope": decision.scope,
        "patch": decision.patch,
        "findings": [
            {**msgspec.to_builtins(finding), "line": manifest.line_of(finding.path)}
            for finding in decision.findings
        ],
        "unchecked": decision.unchecked,
    }


def _result_lines(result: Result) -> list[str]:
    manifest, decision = result.manifest, result.decision
    where = f"{printable(manifest.file)}:{manifest.line_of()}"
    lines = [f"{where}: {messages.subject(result.request)} {_verdict(decision)}"]
    for finding in decision.findings:
        action = click.style(finding.action, fg=_COLOURS[finding.action], bold=True)
        line = manifest.line_of(finding.path)
        lines.append(f"  line {line}: {action} [{finding.rule}] {finding.message}")
        lines.append(f"      Fix: {finding.fix}")
    lines += [f"  unchecked [{entry.rule}] {entry.reason}." for entry in decision.unchecked]
    return lines


def _verdict(decision: Decision) -> str:
    if not decision.allowed:
        return click.style("is refused", fg="red", bold=True)
    if not decision.scope.is_in and decision.scope is not Scope.UNKNOWN:
        return f"is out of scope ({decision.scope.value})"
    labelled = any("drain-safe" in str(step) and step["op"] == "add" for step in decision.patch)
    return "is admitted, and gets the drain-safe label" if labelled else "is admitted"
