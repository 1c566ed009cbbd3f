"""A scan's results as `openreports.io` Reports: one for each namespace, written only on change."""

from collections import Counter
from dataclasses import dataclass, field

import msgspec

from webhook.cluster.api import Api, ApiError
from webhook.cluster.named import NAME
from webhook.engine.scan import Scanned
from webhook.model.findings import Action
from webhook.model.objects import Json

_API_VERSION = "openreports.io/v1alpha1"
_LABEL = ("app.kubernetes.io/managed-by", NAME)
# An object may have about 1.5 MB. The summary still counts those that do not fit.
MOST_RESULTS = 500
_RESULTS = ("pass", "fail", "warn", "error", "skip")


@dataclass
class Report:
    counts: Counter[str] = field(default_factory=Counter)
    results: list[Json] = field(default_factory=list)

    def add(self, scanned: Scanned) -> None:
        """Only findings are listed. Passes and unchecked rules are counted."""
        request, decision = scanned.request, scanned.decision
        unchecked = {entry.rule for entry in decision.unchecked}
        found = {finding.rule for finding in decision.findings}
        self.counts["skip"] += len(unchecked)
        self.counts["pass"] += len(set(decision.heard) - unchecked - found - set(decision.deferred))
        subject = {"kind": request.kind, "name": request.name}
        subject |= {"namespace": request.namespace} if request.namespace else {}
        for finding in decision.findings:
            is_capped = finding.lowered_by == ("mode",) and finding.lowered_from is Action.DENY
            is_refusal = finding.action is Action.DENY or is_capped
            result = "skip" if finding.exception else "fail" if is_refusal else "warn"
            self.counts[result] += 1
            if len(self.results) < MOST_RESULTS:
                details = {"action": finding.action.value, "path": finding.path, "fix": finding.fix}
                self.results.append(
                    {
                        "policy": NAME,
                        "source": NAME,
                        "rule": finding.rule,
                        "result": result,
                        "message": finding.message,
                        "resources": [subject],
                        "properties": details,
                    }
                )

    @property
    def content(self) -> Json:
        return {"summary": {key: self.counts[key] for key in _RESULTS}, "results": self.results}


async def publish(api: Api, reports: dict[str, Report]) -> None:
    """Does nothing without the CRD. One namespace's failure is raised after the others' turn."""
    try:
        listed = await api.call(
            "GET", f"/apis/{_API_VERSION}/reports", {"fieldSelector": f"metadata.name={NAME}"}
        )
    except ApiError as error:
        if error.status == 404:
            return
        raise
    stored = {
        each["metadata"]["namespace"]: {
            "summary": each.get("summary"),
            "results": each.get("results", []),
        }
        for each in msgspec.json.decode(listed)["items"]
        if _LABEL in each["metadata"].get("labels", {}).items()
    }
    failure = None
    for namespace in sorted(stored.keys() | reports.keys()):
        path = f"/apis/{_API_VERSION}/namespaces/{namespace}/reports/{NAME}"
        try:
            if namespace not in reports:
                await api.call("DELETE", path)
            elif (content := reports[namespace].content) != stored.get(namespace):
                metadata = {"name": NAME, "labels": dict([_LABEL])}
                head = {"apiVersion": _API_VERSION, "kind": "Report", "metadata": metadata}
                await api.apply(path, head | content, NAME, force=True)
        except ApiError as error:
            failure = error
    if failure:
        raise failure
