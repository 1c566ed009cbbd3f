"""A drain-safe workload that no PDB selects."""

import shlex
from collections.abc import Iterator

from msgspec.structs import replace

from webhook.core.cvk.label import DRAIN_SAFE
from webhook.core.cvk.pdb_coverage import PdbCase, covers
from webhook.core.kube.selector_text import as_text
from webhook.core.model.cluster import Pdb
from webhook.core.model.findings import Action, Violation
from webhook.core.model.objects import LabelSelector
from webhook.core.model.resource_kinds import ResourceKind
from webhook.core.model.workload import Workload
from webhook.core.rules.base import Rule, Settings
from webhook.core.snapshot.state import Key
from webhook.core.util.text import printable, quoted


def check(case: PdbCase, _: Settings) -> Iterator[Violation]:
    for workload, pdbs in case.coverage():
        if not pdbs:
            # A PDB with gaps may be its own.
            case.lookups.require_whole(ResourceKind.PDBS)
            yield case.violation(
                f"No PodDisruptionBudget selects the Pods of {workload.title}, and CVK drains "
                f"only Pods that have one.{_note(case, workload)}",
                _command(case, workload),
                workload.title,
            )


def _note(case: PdbCase, workload: Workload) -> str:
    if case.dry_run:
        return " A dry run does not see a budget in the same file."
    given = case.lookups.pdbs_in_files()
    if found := pdb_elsewhere(given, case.lookups.namespace, workload):
        return f" {given[found].title} would, but it is in namespace {quoted(found[0])}."
    return ""


def pdb_elsewhere(pdbs: dict[Key, Pdb], namespace: str, workload: Workload) -> Key | None:
    elsewhere = (key for key in pdbs if key[0] != namespace)
    return next((key for key in elsewhere if covers(pdbs[key], workload)), None)


def suggested_pdb(case: PdbCase, workload: Workload) -> Pdb:
    name = workload.name.rstrip("-")
    arriving = case.pdb.name if case.pdb else None
    while name == arriving or case.lookups.find(ResourceKind.PDBS, name):
        name += "-drain"
    selector = workload.selector if as_text(workload.selector) else LabelSelector(workload.labels)
    if not all(each.kind.has_scale for each in case.selected(Pdb(name, selector))):
        # Pods with no scale would stop the PDB, and they cannot have this label.
        selector = replace(selector, match_labels={**selector.match_labels, DRAIN_SAFE: "true"})
    return Pdb(name, selector, max_unavailable=1)


def _command(case: PdbCase, workload: Workload) -> str:
    pdb = suggested_pdb(case, workload)
    where = ("-n", case.lookups.namespace, "--selector", as_text(pdb.selector or LabelSelector()))
    words = ("kubectl", "create", "pdb", pdb.name, *where, "--max-unavailable=1")
    return printable(shlex.join(words))


RULE = Rule(
    id="pdb-missing",
    finds="a drain-safe workload with no budget",
    why="CVK drains a Pod only when exactly one PodDisruptionBudget selects it. This only warns "
    "by default, because kustomize and Flux send a Deployment before its budget.",
    default=Action.WARN,
    settings=Settings,
    case=PdbCase,
    check=check,
)
