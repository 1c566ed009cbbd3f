from webhook.core.model.decision import Decision, RequestType
from webhook.core.model.findings import Action, Finding
from webhook.core.model.request import Phase
from webhook.server.metrics import Metrics


def test_reviews_are_counted_as_the_library_would_count_them():
    metrics = Metrics()
    expected = metrics.histogram("expected", "By the library.", "phase").labels("validate")
    refusal = Finding(rule="node-name", action=Action.DENY, path="", message="", fix="")
    for seconds, findings in ((0.00005, ()), (0.001, ()), (0.0011, (refusal,)), (60, ())):
        metrics.observe(Phase.VALIDATE, Decision(RequestType.MAY_LAND, findings), seconds)
        expected.observe(seconds)
    samples = [sample for family in metrics.registry.collect() for sample in family.samples]

    def readings(name):
        return {
            (
                each.name.removeprefix(name),
                each.labels.get("le") or each.labels.get("allowed"),
            ): each.value
            for each in samples
            if each.name.startswith(name) and each.labels["phase"] == "validate"
        }

    assert readings("cvk_guard_review_seconds") == readings("cvk_guard_expected")
    assert readings("cvk_guard_reviews_total") == {("", "true"): 3, ("", "false"): 1}
