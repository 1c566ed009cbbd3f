"""Where the time of a review goes, apart from HTTP and TLS: microseconds of CPU for each stage."""

import gc
import time
from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

from benchmarks.fleet import Fleet
from benchmarks.reviews import CASES, VARIANTS, review_of
from webhook.audit.chain import Chain
from webhook.audit.writing.capture import decision_record
from webhook.core import engine
from webhook.core.model.request import Phase
from webhook.core.policy.compiled import Policy
from webhook.core.policy.document import PolicySpec
from webhook.core.rules.registry import RULES
from webhook.core.snapshot.state import Snapshot
from webhook.server.http import wire

RUNS = 7


def main() -> None:
    fleet = Fleet(100)
    snapshot = fleet.snapshot()
    gc.disable()
    for case, make in CASES.items():
        bodies = [review_of(make(number, fleet)) for number in range(VARIANTS)]
        stages = ", ".join(f"{name} {cost:.0f}" for name, cost in _stages(bodies, snapshot).items())
        print(f"{case}: {stages}")


def _stages(bodies: list[bytes], snapshot: Snapshot) -> dict[str, float]:
    shipped, now, chain = Policy(), datetime.now(UTC), Chain()
    four = Policy(PolicySpec(rules={rule: {"action": "ignore"} for rule in list(RULES)[4:]}))
    requests = [wire.read_request(body, Phase.VALIDATE) for body in bodies]
    decided = [(each, engine.review(each, shipped, snapshot, now)) for each in requests]
    with_four = _cost(lambda each: engine.review(each, four, snapshot, now), requests)
    with_all = _cost(lambda each: engine.review(each, shipped, snapshot, now), requests)

    def answer(pair: Any) -> object:
        return wire.write_response(*pair, decision_id=None, is_logged=True, warn_of_unchecked=True)

    def record(pair: Any) -> object:
        request, decision = pair
        return decision.findings and chain.line_for(
            decision_record(request, decision, shipped, snapshot, now)
        )

    return {
        "parse": _cost(lambda body: wire.read_request(body, Phase.VALIDATE), bodies),
        "scope and the four rules": with_four,
        "the other rules": with_all - with_four,
        "record": _cost(record, decided),
        "answer": _cost(answer, decided),
    }


def _cost(work: Callable[[Any], object], inputs: list[Any]) -> float:
    """The best of several runs, since noise only adds."""
    seconds = []
    for _ in range(RUNS):
        started = time.process_time()
        for each in inputs:
            work(each)
        seconds.append(time.process_time() - started)
    return min(seconds) / len(inputs) * 1e6


if __name__ == "__main__":
    main()
