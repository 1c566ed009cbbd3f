"""`explain`, `scan` and `check --cluster` for a caller who may not list the cluster."""

import asyncio
from collections.abc import Awaitable

import click
from msgspec.structs import replace

from webhook.cli.output.results import Result
from webhook.cluster.api import Api, ApiError
from webhook.cluster.dry_run import about_manifest, about_stored, collection_path
from webhook.cluster.listing import list_objects, served_at
from webhook.core.cvk.pdb_coverage import PdbCase
from webhook.core.kube.decode import read
from webhook.core.kube.kinds import KINDS
from webhook.core.kube.pdbs import PDB
from webhook.core.model.cluster import ResourceKind
from webhook.core.model.decision import Decision, RequestType
from webhook.core.model.errors import InputError
from webhook.core.model.exceptions import POLICY_EXCEPTION
from webhook.core.model.findings import EVERY_RULE, Unchecked
from webhook.core.model.objects import ObjectMeta
from webhook.core.model.request import Request
from webhook.core.model.workload import WorkloadKind
from webhook.core.policy.compiled import Policy
from webhook.core.rules import pdb_missing
from webhook.core.rules.registry import RULES
from webhook.core.snapshot.state import NODES_AND_PODS, Snapshot
from webhook.manifests.checker import Judged

_AT_ONCE = 4
_OTHER_PLURALS = {PDB: ResourceKind.PDBS, POLICY_EXCEPTION: ResourceKind.EXCEPTIONS}


def is_needed(snapshot: Snapshot) -> bool:
    return not snapshot.forbidden.isdisjoint(NODES_AND_PODS)


class SelfService:
    """What could not be asked is in `errors`, and its result is unchecked."""

    def __init__(self, api: Api, policy: Policy, left_out: str) -> None:
        self._api = api
        self._policy = policy
        self._turns = asyncio.Semaphore(_AT_ONCE)
        self.errors: list[InputError] = []
        click.echo(
            "Note: you may not list the cluster's Nodes and Pods, so the installed cvk-guard is "
            f"asked with dry runs, under its own policy. That does not show {left_out}.",
            err=True,
        )

    async def explained(self, kind: WorkloadKind, namespace: str, name: str) -> Result:
        path = collection_path(kind.api_version, namespace, kind.plural)
        return await self._stored(kind, path, namespace, name, with_placement=True)

    async def namespace(self, namespace: str) -> list[Result]:
        asked: list[Awaitable[Result]] = []
        for kind in (*KINDS.values(), *(rows[0] for rows in self._policy.kinds.custom.values())):
            try:
                path = collection_path(kind.api_version, namespace, kind.plural)
                if kind.is_custom:
                    if (root := await served_at(self._api, kind.group, kind.plural)) is None:
                        continue
                    path = f"{root}/namespaces/{namespace}/{kind.plural}"
                for raw in await list_objects(self._api, path, {}):
                    meta = read(raw, ("metadata",), ObjectMeta)
                    owner = meta.controller
                    if owner is None or (owner.group, owner.kind) not in self._policy.kinds:
                        asked.append(self._stored(kind, path, namespace, meta.name))
            except ApiError as error:
                if kind.is_custom and error.status == 403:
                    click.echo(
                        f"You may not list {kind.plural}.{kind.group}, so those are left out.",
                        err=True,
                    )
                else:
                    self._fail(f"Cannot list {kind.plural}: {error}")
        return list(await asyncio.gather(*asked))

    async def manifests(self, judged: list[Judged], with_placement: bool = False) -> list[Result]:
        return list(await asyncio.gather(*(self._manifest(e, with_placement) for e in judged)))

    async def _stored(
        self, kind: WorkloadKind, path: str, namespace: str, name: str, with_placement: bool = False
    ) -> Result:
        request = Request(group=kind.group, kind=kind.name, namespace=namespace, name=name)
        asking = about_stored(self._api, path, name, with_placement=with_placement)
        return Result(request, await self._answer(asking))

    async def _manifest(self, judged: Judged, with_placement: bool) -> Result:
        manifest, request, alone = judged.manifest, judged.request, judged.decision
        kind = manifest.workload_kind(self._policy)
        plural = kind.plural if kind else _OTHER_PLURALS.get((manifest.group, manifest.kind))
        if alone.scope is RequestType.UNKNOWN or plural is None:
            return Result(request, alone, manifest)
        path = collection_path(manifest.body["apiVersion"], request.namespace, plural)
        asking = about_manifest(self._api, path, manifest.body, with_placement=with_placement)
        live = await self._answer(asking)
        # A dry run does not see the other manifests, and they do not see the cluster's PDBs.
        missing = pdb_missing.RULE.id
        lacks_here = any(each.rule == missing for each in alone.findings)
        findings = [each for each in live.findings if each.rule != missing or lacks_here]
        said = {missing, *(each.rule for each in findings)}
        findings += [
            e
            for e in alone.findings
            if e.rule not in said and e.rule in RULES and RULES[e.rule].case is PdbCase
        ]
        decision = replace(
            live, findings=tuple(findings), patch=alone.patch, adds_label=alone.adds_label
        )
        return Result(request, decision, manifest)

    async def _answer(self, asking: Awaitable[Decision]) -> Decision:
        try:
            async with self._turns:
                return await asking
        except ApiError as error:
            self._fail(f"A dry run shows nothing: {error}.")
            return Decision(
                RequestType.UNKNOWN,
                unchecked=(Unchecked(EVERY_RULE, "its dry run showed nothing"),),
            )

    def _fail(self, message: str) -> None:
        if message not in map(str, self.errors):
            click.echo(message, err=True)
            self.errors.append(InputError(message))
