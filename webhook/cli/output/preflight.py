"""The result of `preflight`, as text."""

import json
from collections.abc import Iterator
from textwrap import indent

import click

from webhook.core.engine.preflight import Preflight
from webhook.core.engine.preflight.cvk_setup import CvkSetup, Problem
from webhook.core.engine.preflight.refusals import Refused
from webhook.core.engine.preflight.taints import TaintAdvice
from webhook.core.util.text import counted, printable, shown


def preflight_lines(result: Preflight) -> Iterator[str]:
    sections = {
        "CVK": _of_cvk(result.cvk),
        "Device taints": _of_taints(result.taints),
        "Will break: an operator is refused when it next creates these": _of(result.will_break),
        "Grandfathered: these keep running, and are refused if created anew": _of(
            result.grandfathered
        ),
    }
    for title, lines in sections.items():
        yield click.style(title, bold=True)
        yield from (indent(line, "  ") for line in lines)
        yield ""
    for each in result.unchecked:
        yield f"unchecked [{each.rule}]: {each.reason}."
    if result.ready:
        yield f"Ready for enforce, with {len(result.grandfathered)} grandfathered."
        return
    problems = len(result.cvk.problems) + len(result.taints.problems)
    unchecked = f", {len(result.unchecked)} unchecked" if result.unchecked else ""
    yield (
        f"Not ready for enforce: {len(result.will_break)} will break, "
        f"{counted(problems, 'problem')} with the set-up{unchecked}."
    )
    if result.will_break:
        yield "Fix those workloads, or get exceptions for them with --draft-policy FILE."


def _of_problems(problems: list[Problem]) -> Iterator[str]:
    for each in problems:
        yield f"{click.style('problem:', fg='red', bold=True)} {each.message}\n    Fix: {each.fix}"


def _of_cvk(setup: CvkSetup) -> Iterator[str]:
    if not setup.managers:
        yield "No Deployment runs as CVK's manager."
    for each in setup.managers:
        if each.trusted and each.namespace_excluded:
            yield (
                f"Its manager {shown(each.namespace)}/{shown(each.deployment)} is trusted, and "
                "that namespace is not judged."
            )
    if setup.grants_pass_audit:
        managed = ", ".join(setup.managed_namespaces) or "none"
        yield f"cvk-guard's grants pass its audit. Namespaces with managed devices: {managed}."
    if setup.device_values:
        values = printable(json.dumps(setup.device_values))
        yield f"To have the devices asked, and still pass it, give the chart:\n  devices: {values}"
    yield from _of_problems(setup.problems)


def _of_taints(advice: TaintAdvice) -> Iterator[str]:
    taint, untainted = shown(str(advice.taint)), advice.devices - advice.tainted
    if not advice.devices:
        yield "There is no device Node."
        return
    if untainted:
        yield (
            f"Not tainted: {untainted} of {counted(advice.devices, 'device')}, so any Pod can land "
            f"there. To give them {taint}:"
        )
        yield f"1. Add the toleration {json.dumps(advice.toleration)} to what is to run on devices:"
        for each in advice.need_toleration:
            why = "asks for devices" if each.asks_for_devices else "has Pods there, unasked"
            yield f"     {shown(f'{each.kind} {each.namespace}/{each.name}')} ({why})"
        if not advice.need_toleration:
            yield "     nothing needs it now"
        yield "2. Taint the devices:"
        yield from (f"     {printable(each)}" for each in advice.patches)
        if len(advice.patches) < untainted:
            yield f"     no CiscoDevice is known for {untainted - len(advice.patches)} of them"
    else:
        known = ", and the policy knows" if advice.in_policy else ""
        yield f"Every device has the taint {taint}{known}."
    if not advice.in_policy:
        silenced = counted(advice.would_silence, "workload")
        yield f"{'3. ' if untainted else ''}Tell the policy, which ends the warnings of {silenced}:"
        yield indent(advice.policy_lines, "     ")
    yield from _of_problems(advice.problems)


def _of(refused: list[Refused]) -> Iterator[str]:
    if not refused:
        yield "None."
    for each in refused:
        creator = f", from {each.created_by}" if each.created_by else ""
        yield shown(f"{each.kind} {each.namespace}/{each.name}{creator}")
        for finding in each.findings:
            yield f"  [{finding.rule}] {finding.message}\n      Fix: {finding.fix}"
