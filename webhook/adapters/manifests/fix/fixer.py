"""Fixing a set of files. Placement goes first, since the label and the PDB follow from it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import filterfalse, groupby

from webhook.adapters.manifests.checker import Judged, ManifestChecker
from webhook.adapters.manifests.fix.documents import Documents
from webhook.adapters.manifests.fix.edits import Editor, UnsafeEditError
from webhook.adapters.manifests.fix.pdbs import MissingPdbs
from webhook.adapters.manifests.fix.remedies import REMEDIES, FixTarget, add_label
from webhook.adapters.manifests.objects import read_texts
from webhook.core.engine import messages
from webhook.core.kube.kinds import DEPLOYMENT, KINDS
from webhook.core.model.findings import Action
from webhook.core.rules import pdb_missing
from webhook.core.snapshot.state import Snapshot
from webhook.core.util.paths import value_at

# Edits the document with this index, and says what it did. Or it raises UnsafeEditError.
_Edit = Callable[[Documents, int], str]
# Each with a name for the report.
_Remedies = Iterator[tuple[str, Callable[[FixTarget], str]]]


@dataclass(frozen=True)
class Change:
    file: str
    subject: str
    rule: str
    is_made: bool
    # What was done and what that means, or why it was left.
    text: str


class Fixer:
    def __init__(
        self, texts: dict[str, str], checker: ManifestChecker, cluster: Snapshot | None
    ) -> None:
        self.texts = dict(texts)
        self.changes: list[Change] = []
        self._checker = checker
        self._cluster = cluster

    def run(self) -> None:
        judged, snapshot = self._judge()
        self._apply(judged, partial(self._in_editor, _placement_remedies, snapshot))
        for patch in filterfalse(_is_whole_workload, judged):
            for rule, _ in _placement_remedies(patch):
                self._note(patch, rule, False, "it looks like a kustomize patch; fix it by hand.")
        judged, snapshot = self._judge()
        labelling = partial(_label_remedies, _patched_out_of_the_label(judged))
        self._apply(judged, partial(self._in_editor, labelling, snapshot))
        judged, snapshot = self._judge()
        duplicates = self._checker.duplicates(each.manifest for each in judged)
        self._apply(judged, partial(_pdb_edits, MissingPdbs(judged, snapshot, duplicates)))

    def _judge(self) -> tuple[list[Judged], Snapshot]:
        return self._checker.judge_all(read_texts(self.texts).manifests, self._cluster)

    def _apply(
        self, judged: list[Judged], edits_for: Callable[[Judged], Iterator[tuple[str, _Edit]]]
    ) -> None:
        workloads = filter(_is_whole_workload, judged)
        for file, in_file in groupby(workloads, lambda each: each.manifest.file):
            documents = Documents(self.texts[file])
            for each in in_file:
                for rule, edit in edits_for(each):
                    try:
                        reported = edit(documents, documents.index_of(each.manifest.document.line))
                    except UnsafeEditError as error:
                        self._note(each, rule, False, f"{error}.")
                    else:
                        self._note(each, rule, True, reported)
            self.texts[file] = "".join(documents.texts)

    def _in_editor(
        self, remedies: Callable[[Judged], _Remedies], snapshot: Snapshot, judged: Judged
    ) -> Iterator[tuple[str, _Edit]]:
        def edit(remedy: Callable[[FixTarget], str], documents: Documents, index: int) -> str:
            editor = Editor(documents.texts[index])
            reported = remedy(FixTarget(editor, judged, self._checker.policy, snapshot))
            documents.texts[index] = editor.text
            return reported

        return ((rule, partial(edit, remedy)) for rule, remedy in remedies(judged))

    def _note(self, judged: Judged, rule: str, is_made: bool, text: str) -> None:
        subject = messages.subject(judged.request)
        self.changes.append(Change(judged.manifest.file, subject, rule, is_made, text))


def _is_whole_workload(judged: Judged) -> bool:
    """A kustomize patch looks like a workload, and says too little to be fixed."""
    manifest = judged.manifest
    kind = KINDS.get((manifest.group, manifest.kind))
    if kind is None or not value_at(manifest.body, (*kind.template, "spec", "containers")):
        return False
    return kind.group != DEPLOYMENT.group or bool(value_at(manifest.body, ("spec", "selector")))


def _is_shown(action: Action) -> bool:
    """What the policy has chosen to let pass, as by an exception, is left alone."""
    return action.exceeds(Action.AUDIT)


def _placement_remedies(judged: Judged) -> _Remedies:
    # From the last, so that a removal shifts no index that is still to come.
    for finding in reversed(judged.decision.findings):
        is_open = _is_shown(finding.action) and not finding.exception
        if finding.rule in REMEDIES and finding.path and is_open:
            yield finding.rule, partial(REMEDIES[finding.rule], finding)


def _patched_out_of_the_label(judged: list[Judged]) -> set[tuple[str, str]]:
    return {
        (each.request.kind, each.request.name)
        for each in judged
        if not (_is_whole_workload(each) or each.decision.adds_label)
    }


def _label_remedies(patched_out: set[tuple[str, str]], judged: Judged) -> _Remedies:
    if judged.decision.adds_label:
        is_patched = (judged.request.kind, judged.request.name) in patched_out
        yield "drain-safe", _leave_unlabelled if is_patched else add_label


def _leave_unlabelled(_: FixTarget) -> str:
    raise UnsafeEditError("with its kustomize patch, the label might be untrue")


def _pdb_edits(pdbs: MissingPdbs, judged: Judged) -> Iterator[tuple[str, _Edit]]:
    def edit(documents: Documents, index: int) -> str:
        documents.put_ahead(index, pdbs.make(judged))
        return "added a budget that lets one Pod go at a time. Check for any in other files."

    rule = pdb_missing.RULE.id
    if any(each.rule == rule and _is_shown(each.action) for each in judged.decision.findings):
        yield rule, edit
