"""Rewrite the files that are derived from the code and the chart. A test holds them in step."""

import json
import subprocess
from collections.abc import Callable
from pathlib import Path

from tools import chart_values, dashboard, default_policy
from webhook.audit.configmaps import segments
from webhook.audit.record import record_schema
from webhook.core.policy.cel.registration import WEBHOOKS
from webhook.core.policy.compiled import Policy
from webhook.core.policy.document import DEFAULT_OWN_NAMESPACE
from webhook.core.policy.manager import manager_in
from webhook.core.policy.registered import DENYING_BY_DEFAULT
from webhook.core.policy.schema import policy_schema
from webhook.core.rules import guard_toleration
from webhook.core.snapshot.resources import RESOURCES
from webhook.lab.programs import find_programs

ROOT = Path(__file__).parent.parent
CHART = ROOT / "manifests" / "chart"

_INSTALL_HEAD = f"""\
# Rendered from manifests/chart by `make generate`. Change the chart, not this file.
apiVersion: v1
kind: Namespace
metadata:
  name: {DEFAULT_OWN_NAMESPACE}
  labels:
    pod-security.kubernetes.io/enforce: restricted
"""


def chart_facts() -> str:
    """What the chart must know of the engine to render its webhooks and its RBAC."""
    defaults = Policy().resolved()
    cached: dict[str, list[str]] = {}
    for resource in RESOURCES:
        cached.setdefault(resource.group, []).append(resource.plural)
    facts = {
        "mode": defaults["mode"],
        "scope": defaults["scope"],
        "workloadKinds": defaults["workloadKinds"],
        "guardTaints": defaults["rules"][guard_toleration.RULE.id]["taints"],
        "denyingByDefault": DENYING_BY_DEFAULT,
        "manager": manager_in("%s"),
        "cached": cached,
        "auditSegments": segments.NAMES,
        "webhooks": WEBHOOKS,
    }
    return _as_json(facts)


def _as_json(value: object) -> str:
    return json.dumps(value, indent=2) + "\n"


def install_manifest() -> str:
    helm = find_programs().path("helm")
    command = [helm, "template", "cvk-guard", str(CHART), "--namespace", DEFAULT_OWN_NAMESPACE]
    rendered = subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout
    # Helm 3 and 4 differ in the blank lines between documents.
    return _INSTALL_HEAD + "".join(f"{line}\n" for line in rendered.splitlines() if line.strip())


# In order: the install manifest is rendered from the files above it.
GENERATED: dict[str, Callable[[], str]] = {
    "policies/default.yaml": default_policy.render,
    "manifests/chart/files/facts.json": chart_facts,
    "manifests/chart/values.schema.json": lambda: _as_json(chart_values.schema()),
    "manifests/chart/files/policy.schema.json": lambda: _as_json(policy_schema()),
    "manifests/chart/files/dashboard.json": lambda: _as_json(dashboard.dashboard()),
    "docs/audit-record.schema.json": lambda: _as_json(record_schema()),
    "manifests/install.yaml": install_manifest,
}

if __name__ == "__main__":
    for name, render in GENERATED.items():
        (ROOT / name).write_text(render(), encoding="utf-8")
