"""The result of `explain`, as text."""

from collections.abc import Iterator

from webhook.cli.output.formats import table
from webhook.core.engine.explain import Explanation, NodeVerdict, Replicas
from webhook.core.rules import unschedulable
from webhook.core.util.text import counted, shown, some_of

# Past this many Nodes, those with the same verdict share a row.
_ROWS = 20
_NAMES = 3


def as_text(result: Explanation) -> str:
    head = f"{shown(f'{result.kind} {result.namespace}/{result.name}')}: {result.summary}"
    return "\n\n".join(
        filter(None, (head, "\n".join(_table(result.nodes)), "\n".join(_notes(result))))
    )


def _table(nodes: list[NodeVerdict]) -> Iterator[str]:
    groups: dict[tuple[object, ...], list[NodeVerdict]] = {}
    for node in nodes:
        key = (node.preempts, *node.reasons) if len(nodes) > _ROWS else (node.name,)
        groups.setdefault(key, []).append(node)
    ordered = sorted(groups.values(), key=lambda group: (not group[0].feasible, -len(group)))
    rows = [("NODE", "FITS", "WHY NOT")]
    for group in ordered[:_ROWS]:
        node = group[0]
        fits = "yes" if node.feasible else "no" if node.preempts is None else "by preemption"
        first, *rest = node.reasons or [""]
        rows += [
            (_names([each.name for each in group]), fits, first),
            *(("", "", each) for each in rest),
        ]
    yield from table(rows)
    if left_out := sum(map(len, ordered[_ROWS:])):
        yield f"{counted(left_out, 'more Node')} with other reasons; -o json has every one."


def _notes(result: Explanation) -> Iterator[str]:
    if freed := [(node.preempts, node.name) for node in result.nodes if node.preempts is not None]:
        pods, name = min(freed)
        yield f"Preemption would make room, by evicting {counted(pods, 'Pod')} from {shown(name)}."
    if result.replicas:
        yield _replicas(result.replicas, preempts=bool(freed))
        if result.replicas.fit and result.replicas.why_not:
            yield f"Replica {result.replicas.fit + 1} does not fit: {result.replicas.why_not}"
    for each in result.relaxations:
        yield f"It would fit on {counted(each.nodes, 'Node')} with one change: {each.change}."
    if result.favoured:
        yield f"Hint: its soft preferences favour {_names(result.favoured)}."
    for hint in result.hints:
        yield f"Hint: {hint}"
    for what in result.not_modelled:
        yield f"Not modelled: {what}."
    for finding in result.findings:
        if finding.rule != unschedulable.RULE.id:
            yield f"[{finding.rule}] {finding.message}\n    Fix: {finding.fix}"
    for entry in result.unchecked:
        yield f"[{entry.rule}] is unchecked: {entry.reason}."


def _replicas(replicas: Replicas, *, preempts: bool) -> str:
    of = (
        f"the first {replicas.tried} of {replicas.wanted}"
        if replicas.tried < replicas.wanted
        else replicas.wanted
    )
    zones = ", ".join(
        f"{pods} in {shown(zone) or 'no zone'}" for zone, pods in replicas.zones.items()
    )
    where = f": {zones}" if any(replicas.zones) else ""
    how = " without preemption" if preempts else ""
    return f"Replicas that fit{how}: {replicas.fit} of {of}{where}."


def _names(names: list[str]) -> str:
    return some_of(list(map(shown, names)), _NAMES)
