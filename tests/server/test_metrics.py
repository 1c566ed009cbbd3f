from webhook.core.model.decision import Decision, RequestType
from webhook.core.model.findings import Action, Finding
from webhook.core.model.request import Phase
from webhook.server.metrics import Metrics


def test_reviews_are_counted_by_their_time_and_their_verdict():
    metrics = Metrics()
    refusal = Finding(rule="node-name", action=Action.DENY, path="", message="", fix="")
    for seconds, findings in ((0.00005, ()), (0.001, ()), (0.0011, (refusal,)), (60, ())):
        metrics.observe(Phase.VALIDATE, Decision(RequestType.MAY_LAND, findings), seconds)

    def value(name, **labels):
        return metrics.registry.get_sample_value(f"cvk_guard_{name}", labels)

    bounds = "0.0001", "0.001", "0.0025", "5.0", "+Inf"
    assert [value("review_seconds_bucket", phase="validate", le=e) for e in bounds] == [
        1,
        2,
        3,
        3,
        4,
    ]
    assert value("review_seconds_count", phase="mutate") == 0
    assert [value("reviews_total", phase="validate", allowed=e) for e in ("true", "false")] == [
        3,
        1,
    ]
    assert value("findings_total", rule="node-name", action="deny") == 1
