"""What a stored workload or PDB would be refused for, under names that last while it does."""

import hashlib
from datetime import datetime

import msgspec

from webhook.core.cvk.pdb_coverage import PdbCase
from webhook.core.engine.context import Cases, ReviewContext
from webhook.core.engine.running import apply_rules
from webhook.core.engine.stored.recreation import by_the_rules, requests_for, top_of
from webhook.core.kube.pdbs import PDB
from webhook.core.model.cluster import Pdb, Pod, ResourceKind
from webhook.core.model.decision import RequestType
from webhook.core.model.findings import UNREADABLE, Action, Finding, Violation
from webhook.core.model.request import Request
from webhook.core.policy.compiled import ConfiguredRule, Policy
from webhook.core.rules import device_unsupported
from webhook.core.rules.registry import RULES
from webhook.core.snapshot.state import ALL_RESOURCES, Snapshot
from webhook.core.snapshot.stored import Stored

_FOR_PLACEMENT = (
    ResourceKind.PRIORITY_CLASSES,
    ResourceKind.LIMIT_RANGES,
    ResourceKind.QUOTAS,
    ResourceKind.SERVICE_ACCOUNTS,
    ResourceKind.ROLLOUTS,
)


class Violations:
    def __init__(self, policy: Policy, snapshot: Snapshot) -> None:
        self.policy = policy
        self._snapshot = snapshot
        tables = [each.rules for each in policy.spec.overrides]
        # Those that can refuse somewhere.
        self.rules = {
            rule_id
            for rule_id, each in policy.rules.items()
            if Action.DENY in (each.action, *(e.get(rule_id, {}).get("action") for e in tables))
        }
        self.of_pdbs = {each for each in self.rules if policy.rules[each].rule.case is PdbCase}
        # Whether one of them reads more than the cache keeps.
        self.needs_whole_objects = any(
            each not in RULES or each == device_unsupported.RULE.id for each in self.rules
        )
        places = any(policy.rules[each].rule.asks_about_every_node for each in self.rules)
        self._needed = [each for each in ALL_RESOURCES if places or each not in _FOR_PLACEMENT]

    def lacking(self) -> list[str]:
        """The resources that those rules need, and that are not current."""
        return [each for each in self._needed if each in self._snapshot.missing]

    def of(self, namespace: str, subject: Stored | Pdb, now: datetime) -> dict[str, Finding]:
        """As if it were created now, and with those that an exception or the mode lets pass."""
        found: dict[str, list[Violation]] = {}

        def collect(configured: ConfiguredRule, violations: list[Violation]) -> None:
            found[configured.rule.id] = violations

        if not self.policy.covers_namespace(namespace):
            return {}
        if isinstance(subject, Pdb):
            uid = subject.name
            request = Request(group=PDB[0], kind=PDB[1], namespace=namespace, name=subject.name)
            context = ReviewContext(request, self.policy, self._snapshot, now)
            cases: Cases = {PdbCase: context.pdb_case("spec", pdb=subject)}
            decision = apply_rules(context, RequestType.PDB, cases, only=self.rules, more=collect)
        else:
            record, workload = subject.record, subject.workload
            uid = record.uid if isinstance(record, Pod) else record.meta.uid
            _, request = requests_for(namespace, top_of(namespace, workload, self._snapshot))
            context = ReviewContext(request, self.policy, self._snapshot, now)
            decision = by_the_rules(
                context, subject, workload, [], set(), None, self.rules, collect
            )
        marks = {}
        for each in decision.findings:
            if (each.lowered_from or each.action) is Action.DENY:
                its = (one for one in found.get(each.rule, ()) if one.path == each.path)
                values = [v for one in its if one.problem[:200] in each.message for v in one.values]
                for value in [None] if each.rule == UNREADABLE else values:
                    marks[_mark(namespace, uid, each.rule, value)] = each
        return marks


def _mark(*parts: object) -> str:
    text = msgspec.json.encode(parts, order="sorted", enc_hook=repr)
    return hashlib.sha256(text).hexdigest()[:12]
