"""Mending a set of files. Placement goes first, since the label and the budget follow from it."""

from bisect import bisect
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import groupby

import msgspec

from webhook.drain.coverage import BudgetCase
from webhook.drain.label import claims_drain_safe
from webhook.fix.edits import Editor, UnsafeEditError, dump, line_starts
from webhook.fix.remedies import REMEDIES, Patient, add_label
from webhook.kube.budgets import BUDGET
from webhook.kube.workload import read_workload
from webhook.manifest.judging import Court, Judged
from webhook.manifest.objects import read_texts
from webhook.model import messages
from webhook.model.decision import Scope
from webhook.model.findings import Action
from webhook.model.objects import Json
from webhook.model.paths import value_at
from webhook.model.snapshot import Part, Snapshot
from webhook.model.workload import KINDS
from webhook.rules import pdb_missing

# A name for the report, and the edit.
Remedy = tuple[str, Callable[[Patient], str]]


@dataclass(frozen=True)
class Change:
    file: str
    subject: str
    rule: str
    is_made: bool
    # What was done and what that means, or why it was left.
    text: str


class Mender:
    def __init__(self, texts: dict[str, str], court: Court, cluster: Snapshot | None) -> None:
        self.texts = dict(texts)
        self.changes: list[Change] = []
        self._court = court
        self._cluster = cluster
        self._twins: set[tuple[str, str]] = set()
        self._is_budget_unread = False

    def mend(self) -> None:
        self._edit(_placement_remedies)
        self._edit(_label_remedies)
        self._add_budgets()

    def _judge(self) -> tuple[list[Judged], Snapshot]:
        manifests = read_texts(self.texts).manifests
        judged, snapshot = self._court.judge_all(manifests, self._cluster)
        twins = (each for group in self._court.twins(manifests) for each in group)
        self._twins = {(each.kind, each.metadata("name")) for each in twins}
        self._is_budget_unread = any(
            each.request.kind == BUDGET[1] and each.decision.scope is Scope.UNKNOWN
            for each in judged
        )
        return list(filter(_is_whole_workload, judged)), snapshot

    def _edit(self, remedies_for: Callable[[Judged], Iterator[Remedy]]) -> None:
        judged, snapshot = self._judge()
        for file, in_file in groupby(judged, lambda each: each.manifest.file):
            parts = _Documents(self.texts[file])
            for each in in_file:
                index = parts.index_of(each.manifest.document.line)
                for rule, remedy in remedies_for(each):
                    try:
                        editor = Editor(parts.texts[index])
                        told = remedy(Patient(editor, each, self._court.policy, snapshot))
                    except UnsafeEditError as error:
                        self._note(each, rule, False, f"{error}.")
                    else:
                        parts.texts[index] = editor.text
                        self._note(each, rule, True, told)
            self.texts[file] = "".join(parts.texts)

    def _add_budgets(self) -> None:
        judged, snapshot = self._judge()
        rule = pdb_missing.RULE.id
        for file, in_file in groupby(judged, lambda each: each.manifest.file):
            parts = _Documents(self.texts[file])
            for each in in_file:
                if not any(
                    one.rule == rule and _is_shown(one.action) for one in each.decision.findings
                ):
                    continue
                try:
                    self._require_no_hidden_budget(each)
                    parts.put_ahead(
                        parts.index_of(each.manifest.document.line), _budget(each, snapshot)
                    )
                except UnsafeEditError as error:
                    self._note(each, rule, False, f"{error}.")
                else:
                    told = "added a budget that lets one Pod go at a time. Mind any in other files."
                    self._note(each, rule, True, told)
            self.texts[file] = "".join(parts.texts)

    def _require_no_hidden_budget(self, judged: Judged) -> None:
        if self._is_budget_unread:
            raise UnsafeEditError("a budget that cannot be read may be its own")
        if (judged.request.kind, judged.request.name) in self._twins:
            raise UnsafeEditError("it is given twice, so it is not clear where its budget belongs")
        if any(pdb_missing.ELSEWHERE in each.message for each in judged.decision.findings):
            raise UnsafeEditError("its budget seems to be in another namespace; see --namespace")

    def _note(self, judged: Judged, rule: str, is_made: bool, text: str) -> None:
        subject = messages.subject(judged.request)
        self.changes.append(Change(judged.manifest.file, subject, rule, is_made, text))


class _Documents:
    """A file, cut ahead of each `---`. YAML allows that at the start of no other line."""

    def __init__(self, text: str) -> None:
        starts = line_starts(text)
        self._first_lines = [1] + [
            number
            for number, start in enumerate(starts[1:], 2)
            if text.startswith("---", start) and not text[start + 3 : start + 4].strip()
        ]
        cuts = [starts[number - 1] for number in self._first_lines]
        self.texts = [text[start:end] for start, end in zip(cuts, [*cuts[1:], None], strict=True)]
        self._newline = "\r\n" if "\r\n" in text else "\n"

    def index_of(self, line: int) -> int:
        return bisect(self._first_lines, line) - 1

    def put_ahead(self, index: int, manifest: Json) -> None:
        """Ahead, because kubectl applies in order and the workload should find its budget."""
        text = self.texts[index]
        if self.texts[0].lstrip().startswith("{"):
            raise UnsafeEditError("a JSON file has no room for a second object")
        added = f"---\n{dump(manifest)}" if text.startswith("---") else f"{dump(manifest)}---\n"
        self.texts[index] = added.replace("\n", self._newline) + text


def _is_whole_workload(judged: Judged) -> bool:
    """A kustomize patch looks like a workload, and says too little to be mended."""
    manifest = judged.manifest
    kind = KINDS.get((manifest.group, manifest.kind))
    if kind is None or not value_at(manifest.body, (*kind.template, "spec", "containers")):
        return False
    return kind.group != "apps" or bool(value_at(manifest.body, ("spec", "selector")))


def _is_shown(action: Action) -> bool:
    """What the policy has chosen to let pass, as by an exception, is left alone."""
    return action.exceeds(Action.AUDIT)


def _placement_remedies(judged: Judged) -> Iterator[Remedy]:
    # From the last, so that a removal shifts no index that is still to come.
    for finding in reversed(judged.decision.findings):
        if finding.rule in REMEDIES and _is_shown(finding.action) and not finding.exception:
            yield finding.rule, partial(REMEDIES[finding.rule], finding)


def _label_remedies(judged: Judged) -> Iterator[Remedy]:
    if judged.decision.adds_label:
        yield "drain-safe", add_label


def _budget(judged: Judged, snapshot: Snapshot) -> Json:
    manifest, namespace = judged.manifest, judged.request.namespace
    workload = read_workload(KINDS[manifest.group, manifest.kind], manifest.body)
    case = BudgetCase(
        snapshot=snapshot, namespace=namespace, path="", is_drain_safe=claims_drain_safe
    )
    budget = pdb_missing.suggested_budget(case, workload)
    if [each.title for each in case.selected(budget)] != [workload.title]:
        raise UnsafeEditError("a budget with its selector would cover other Pods too")
    snapshot.put(Part.BUDGETS, (namespace, budget.name), budget)
    named = {"name": budget.name} | (
        {"namespace": namespace} if manifest.metadata("namespace") else {}
    )
    terms = msgspec.json.decode(msgspec.json.encode(budget.selector))
    expressions = [{k: v for k, v in each.items() if v} for each in terms["matchExpressions"]]
    selector = {k: v for k, v in {**terms, "matchExpressions": expressions}.items() if v}
    spec = {"maxUnavailable": 1, "selector": selector}
    return {
        "apiVersion": "policy/v1",
        "kind": "PodDisruptionBudget",
        "metadata": named,
        "spec": spec,
    }
