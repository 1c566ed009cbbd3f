"""Judging a set of manifests together, as `check`, `--fix` and `policy test` do."""

import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cached_property
from itertools import chain, groupby

from msgspec.structs import replace

from webhook.core import engine
from webhook.core.engine.context import ReviewContext
from webhook.core.kube.defaults import with_defaults
from webhook.core.kube.typos import typos
from webhook.core.model.decision import Decision, RequestType
from webhook.core.model.findings import UNREADABLE, Action
from webhook.core.model.limits import MAX_FINDINGS
from webhook.core.model.request import Request
from webhook.core.policy.compiled import Policy
from webhook.core.policy.grading import Grading, grade
from webhook.core.rules.base import WorkloadCase
from webhook.core.snapshot.state import Snapshot
from webhook.manifests.objects import Manifest
from webhook.manifests.state import creation_of, judged_kinds, snapshot_of


@dataclass(frozen=True, slots=True)
class Judged:
    manifest: Manifest
    request: Request
    decision: Decision


@dataclass(frozen=True)
class ManifestChecker:
    policy: Policy
    now: datetime
    # Of manifests that name none.
    namespace: str

    @cached_property
    def kinds(self) -> set[tuple[str, str]]:
        return judged_kinds(self.policy)

    def judge_all(
        self, manifests: Sequence[Manifest], cluster: Snapshot | None = None
    ) -> tuple[list[Judged], Snapshot]:
        """Each as a create, in a world where all the others exist. That changes `cluster`."""
        snapshot, judged = self.state(manifests, cluster), []
        duplicates, last_folder = defaultdict(list), None
        for each in chain.from_iterable(self.duplicates(manifests)):
            for place in (each.file, os.path.dirname(each.file)):
                duplicates[place].append(each)
        for file, in_file in groupby(manifests, lambda each: each.file):
            # Of objects with one name, as in a folder for each environment, the nearest counts.
            folder = os.path.dirname(file)
            near = duplicates.get(folder, []) if folder != last_folder or file in duplicates else []
            if near:
                self.state(near + duplicates.get(file, []), snapshot)
            last_folder = folder
            judged += [
                self.judge(each, creation_of(each, self.namespace), snapshot)
                for each in in_file
                if (each.group, each.kind) in self.kinds
            ]
        return judged, snapshot

    def duplicates(self, manifests: Iterable[Manifest]) -> list[list[Manifest]]:
        """The groups of manifests that would be one object in a cluster."""
        by_key = defaultdict(list)
        for each in manifests:
            if (each.group, each.kind) in self.kinds and (name := each.metadata("name")):
                namespace = each.metadata("namespace") or self.namespace
                by_key[each.group, each.kind, namespace, name].append(each)
        return [group for group in by_key.values() if len(group) > 1]

    def state(self, manifests: Iterable[Manifest], cluster: Snapshot | None = None) -> Snapshot:
        return snapshot_of(
            manifests, self.namespace, self.policy, self.now, self.kinds, over=cluster
        )

    def case_of(self, judged: Judged, snapshot: Snapshot) -> WorkloadCase:
        """A workload as the rules saw it."""
        context = ReviewContext(judged.request, self.policy, snapshot, self.now)
        return context.workload_case(judged.manifest.workload(self.policy))

    def judge(self, manifest: Manifest, request: Request, snapshot: Snapshot) -> Judged:
        kind = manifest.workload_kind(self.policy)
        # The built-in rules know the defaults that concern them.
        if kind and not kind.is_custom and self.policy.spec.custom_rules:
            new, old = (
                each and with_defaults(kind, each, request.namespace)
                for each in (request.object, request.old_object)
            )
            request = replace(request, object=new, old_object=old)
        decision = engine.decide(request, self.policy, snapshot, self.now)
        if found := typos((manifest.group, manifest.kind), kind, manifest.body)[:MAX_FINDINGS]:
            # What the rules make of such a manifest would mislead.
            findings = tuple(
                grade(each, Grading(UNREADABLE, Action.DENY, self.policy)) for each in found
            )
            decision = Decision(RequestType.UNKNOWN, findings)
        return Judged(manifest, request, decision)
