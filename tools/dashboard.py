"""The chart's Grafana dashboard."""

from webhook.core.model.objects import Json

# Only the replica that scans has these two, and two replicas can for a moment.
_DEVICES = "max by (zone, outcome) (cvk_guard_devices)"
_BLOCKING = "max by (workload_namespace, reason) (cvk_guard_blocking_workloads)"
_COMPLETES = 'max by (zone) (cvk_guard_devices{outcome="completes"})'
_LATENCY = "sum by (le) (rate(cvk_guard_review_seconds_bucket[5m]))"
_SOURCE = {"type": "prometheus", "uid": "${datasource}"}

# Each row's panels: the type, the title, the unit, and by legend the queries.
_ROWS: list[list[tuple[str, str, str, dict[str, str]]]] = [
    [
        (
            "stat",
            "Devices that can be drained",
            "percentunit",
            {"": f"sum({_COMPLETES}) / sum({_DEVICES})"},
        ),
        ("stat", "Replicas with a policy", "none", {"": "count(cvk_guard_policy_info)"}),
        (
            "stat",
            "Webhook configurations, of 2",
            "none",
            {"": "max(cvk_guard_webhook_configurations)"},
        ),
        ("stat", "Policy broken", "bool_yes_no", {"": "max(cvk_guard_policy_broken)"}),
        (
            "stat",
            "Drain settings assumed",
            "bool_yes_no",
            {"": "max(cvk_guard_drain_settings_assumed)"},
        ),
        (
            "stat",
            "Since the last scan",
            "s",
            {"": "time() - max(cvk_guard_scan_finished_seconds > 0)"},
        ),
    ],
    [
        (
            "timeseries",
            "Devices by outcome",
            "none",
            {"{{outcome}}": f"sum by (outcome) ({_DEVICES})"},
        ),
        (
            "timeseries",
            "Can be drained, by zone",
            "percentunit",
            {"{{zone}}": f"{_COMPLETES} / sum by (zone) ({_DEVICES})"},
        ),
    ],
    [
        (
            "bargauge",
            "Blocking workloads: the top ten",
            "none",
            {"{{workload_namespace}}: {{reason}}": f"topk(10, {_BLOCKING})"},
        ),
        (
            "timeseries",
            "Refusals in five minutes",
            "none",
            {
                "writes": 'sum(increase(cvk_guard_reviews_total{allowed="false"}[5m]))',
                "{{rule}}": 'sum by (rule) (increase(cvk_guard_findings_total{action="deny"}[5m]))',
            },
        ),
    ],
    [
        (
            "timeseries",
            "Time to answer",
            "s",
            {f"p{n}": f"histogram_quantile(0.{n}, {_LATENCY})" for n in (50, 99)},
        ),
        (
            "timeseries",
            "Reviews",
            "reqps",
            {"{{phase}}": "sum by (phase) (rate(cvk_guard_reviews_total[5m]))"},
        ),
    ],
]


def dashboard() -> Json:
    panels: list[Json] = []
    top = 0
    for row in _ROWS:
        width, height = 24 // len(row), 4 if row[0][0] == "stat" else 8
        for column, (kind, title, unit, queries) in enumerate(row):
            targets = [
                {
                    "refId": chr(ord("A") + index),
                    "expr": query,
                    "legendFormat": legend,
                    "instant": kind != "timeseries",
                }
                for index, (legend, query) in enumerate(queries.items())
            ]
            panels.append(
                {
                    "id": len(panels) + 1,
                    "type": kind,
                    "title": title,
                    "datasource": _SOURCE,
                    "gridPos": {"x": column * width, "y": top, "w": width, "h": height},
                    "fieldConfig": {"defaults": {"unit": unit}, "overrides": []},
                    "options": {"orientation": "horizontal"} if kind == "bargauge" else {},
                    "targets": targets,
                }
            )
        top += height
    variable = {
        "name": "datasource",
        "label": "Prometheus",
        "type": "datasource",
        "query": "prometheus",
    }
    return {
        "uid": "cvk-guard",
        "title": "cvk-guard",
        "schemaVersion": 39,
        "time": {"from": "now-24h", "to": "now"},
        "refresh": "1m",
        "templating": {"list": [variable]},
        "panels": panels,
    }
