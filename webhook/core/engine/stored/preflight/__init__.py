"""Whether a cluster is ready for cvk-guard, and for `enforce`."""

from datetime import datetime

from msgspec.structs import replace

from webhook.core.engine.stored.judge import Judge
from webhook.core.engine.stored.preflight.cvk_setup import CvkSetup, cvk_setup
from webhook.core.engine.stored.preflight.refusals import Refused, refusals
from webhook.core.engine.stored.preflight.taints import TaintAdvice, taint_advice
from webhook.core.engine.stored.scan import scan
from webhook.core.model.findings import Action, Unchecked
from webhook.core.model.objects import Json, Record
from webhook.core.policy.compiled import Policy
from webhook.core.snapshot.state import Snapshot
from webhook.core.snapshot.stored import CustomObjects


class Preflight(Record, frozen=True):
    # For `enforce`: CVK is not in danger, nothing will break, and no `deny` rule is unchecked.
    ready: bool
    cvk: CvkSetup
    taints: TaintAdvice
    will_break: list[Refused]
    grandfathered: list[Refused]
    # Of the rules that can refuse.
    unchecked: list[Unchecked]


def preflight(
    policy: Policy,
    snapshot: Snapshot,
    custom: CustomObjects,
    role_bindings: list[Json],
    now: datetime,
) -> Preflight:
    """`role_bindings` are those of the namespaces that have managed devices."""
    policy = Policy(replace(policy.spec, mode="enforce"), policy.own_namespace)
    judge = Judge(policy, snapshot, now)
    will_break, grandfathered, gaps = refusals(judge, custom)
    setup = cvk_setup(policy, snapshot, role_bindings)
    taints = taint_advice(scan(judge, custom=custom), policy, snapshot)
    refusing = {rule for rule, each in policy.rules.items() if each.action is Action.DENY}
    unchecked = dict.fromkeys(each for each in gaps if each.rule in refusing)
    ready = not (setup.problems or taints.problems or will_break or unchecked)
    return Preflight(ready, setup, taints, will_break, grandfathered, list(unchecked))
