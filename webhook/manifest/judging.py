"""Judging a set of manifests together, as `check`, `--fix` and `policy test` do."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from webhook import engine
from webhook.kube.defaults import with_defaults
from webhook.kube.spelling import slips
from webhook.manifest.objects import Manifest
from webhook.manifest.state import JUDGED_KINDS, creation_of, snapshot_of
from webhook.model.decision import Decision, Scope
from webhook.model.findings import Action
from webhook.model.request import Request
from webhook.model.snapshot import Snapshot
from webhook.model.workload import KINDS
from webhook.policy.compiled import Policy
from webhook.policy.grading import grade


@dataclass(frozen=True, slots=True)
class Judged:
    manifest: Manifest
    request: Request
    decision: Decision


@dataclass(frozen=True)
class Court:
    policy: Policy
    now: datetime
    # Of manifests that name none.
    namespace: str

    def judge_all(
        self, manifests: Sequence[Manifest], cluster: Snapshot | None = None
    ) -> tuple[list[Judged], Snapshot]:
        """Each as a create, in a world where all the others exist. That changes `cluster`."""
        snapshot = self.state(manifests, cluster)
        return [
            self.judge(each, creation_of(each, self.namespace), snapshot)
            for each in manifests
            if (each.group, each.kind) in JUDGED_KINDS
        ], snapshot

    def state(self, manifests: Iterable[Manifest], cluster: Snapshot | None = None) -> Snapshot:
        return snapshot_of(
            manifests, self.namespace, self.policy, self.now, JUDGED_KINDS, over=cluster
        )

    def judge(self, manifest: Manifest, request: Request, snapshot: Snapshot) -> Judged:
        kind = KINDS.get((request.group, request.kind))
        # The built-in rules know the defaults that concern them.
        if kind and self.policy.spec.custom_rules:
            new, old = (
                each and with_defaults(kind, each, request.namespace)
                for each in (request.object, request.old_object)
            )
            request = replace(request, object=new, old_object=old)
        decision = engine.admit(request, self.policy, snapshot, self.now)
        if found := slips(manifest.group, manifest.kind, manifest.body):
            # What the rules make of such a manifest would mislead.
            findings = tuple(
                grade(engine.UNREADABLE, Action.DENY, each, self.policy) for each in found
            )
            decision = Decision(Scope.UNKNOWN, findings)
        return Judged(manifest, request, decision)
