"""What a policy's webhooks can hold back while every replica is down."""

import re
from dataclasses import dataclass
from typing import Any

from webhook.core.model.findings import Action
from webhook.core.model.text import listed
from webhook.core.policy.compiled import Policy
from webhook.core.rules import device_disruption, guard_toleration, live_workload, scheduler_name
from webhook.core.rules.registry import DENYING_BY_DEFAULT

REFUSE_SUSPECTS, REFUSE_ALL = "refuse-suspects", "refuse-all"

_STRING = re.compile(r""""(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")
# Such as `podSpec.a.b`, up to an optional field or a method.
_FIELDS = re.compile(r"(?<![\w.?])[A-Za-z_]\w*(?:\.\w+\b(?!\())+")
_GUARDED = re.compile(r"has\(([\w.]+)\)")
# An index, a division, a conversion, or a plain field of what a call or an index gave.
_CAN_FAIL = re.compile(
    r"[\w)\]](?<!\bin)\[(?!\?)|[/%]|\b(?:u?int|double|duration|timestamp|substring|charAt|value)\("
    r"|\)\.\w+\b(?!\()|\boldObject\b"
)
_ALWAYS_THERE = re.compile(
    r"podSpec\.containers|object\.(?:kind|metadata|spec)"
    r"|request\.(?:operation|namespace|kind(?:\.\w+)?|userInfo(?:\.username)?)"
)
_CONTAINER = re.compile(r"podSpec\.containers\.\w+\(\s*(\w+)\s*,")


@dataclass(frozen=True)
class Outage:
    # Why every judged write waits. None where only suspect ones do.
    all_wait_because: str | None
    # The expressions of the custom rules that can refuse.
    custom_tests: tuple[str, ...]
    guard_taints: list[Any]
    override_groups: list[str]
    # Those that are allowed for every request.
    schedulers: list[str]

    @property
    def when_down(self) -> str:
        return REFUSE_ALL if self.all_wait_because else REFUSE_SUSPECTS


def outage_of(policy: Policy, asked: str = "", rejected: str | None = None) -> Outage:
    """`rejected` is the API server's reason for not taking the custom rules' CEL."""
    base = {rule_id: each.as_policy() for rule_id, each in policy.rules.items()}
    tables = [base, *(each.rules for each in policy.spec.overrides)]

    def given(rule_id: str, key: str) -> list[Any]:
        return [table[rule_id][key] for table in tables if key in table.get(rule_id, {})]

    refusing = [each for each in policy.rules if Action.DENY in given(each, "action")]
    custom = {e.id: e.expression for e in policy.spec.custom_rules if e.id in refusing}
    # That last one lets its writes pass in an outage, whatever its action.
    known = *DENYING_BY_DEFAULT, *custom, device_disruption.RULE.id
    unseen = [each for each in refusing if each not in known]
    if policy.spec.inject.refuse_on_injected:
        unseen.append("inject.refuseOnInjected")
    because = None
    if asked == REFUSE_ALL:
        because = "the chart's webhook.whenDown says so"
    elif unseen:
        because = f"the API server cannot tell by itself which writes {listed(unseen)} refuses"
    elif failing := [rule_id for rule_id, text in custom.items() if can_fail(text)]:
        because = (
            f"{listed(failing)} could fail on some objects, which the API server would then "
            "refuse with no regard to exceptions. Read optional fields with .? or after has()"
        )
    elif custom and rejected:
        because = f"the API server does not accept the CEL of {listed(list(custom))}: {rejected}"

    guards: list[Any] = []
    for taints in given(guard_toleration.RULE.id, "taints"):
        guards += [each for each in taints if each not in guards]
    groups = set.intersection(*map(set, given(live_workload.RULE.id, "overrideGroups")))
    schedulers = set.intersection(*map(set, given(scheduler_name.RULE.id, "allowed")))
    return Outage(because, tuple(custom.values()), guards, sorted(groups), sorted(schedulers))


def can_fail(expression: str) -> bool:
    """Judged by its text. CEL cannot catch an error, and one in a match condition refuses."""
    code = _STRING.sub('""', expression)
    known = set(_GUARDED.findall(code))
    known |= {f"{each}.{key}" for each in _CONTAINER.findall(code) for key in ("name", "image")}
    for path in _FIELDS.findall(code):
        steps = path.split(".")
        prefixes = (".".join(steps[:end]) for end in range(2, len(steps) + 1))
        if not all(each in known or _ALWAYS_THERE.fullmatch(each) for each in prefixes):
            return True
    return bool(_CAN_FAIL.search(code))
