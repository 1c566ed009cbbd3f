"""Each way out that a message offers is read from the message, followed, and must schedule."""

import copy
import json
import re

import pytest
import yaml

from tests.build import EXAMPLES, ON_DEVICES, REQUIRED, TERM, template_of, workload
from webhook.core.model.paths import parse_path, value_at
from webhook.core.rules.base import WorkloadCase
from webhook.core.rules.registry import RULES

FINDING = re.compile(r"\[([a-z-]+)\] (spec\.template\.spec\.\S+|kind) .*?\s+Fix: (.*)")
CASES = {
    rule.id: list(yaml.safe_load_all((EXAMPLES / f"{rule.id}.yaml").read_text()))[-1]
    for rule in RULES.values()
    # That one's way out is for CVK's administrator.
    if rule.case is WorkloadCase and rule.id != "namespace-not-drained"
} | {
    "pod-affinity": workload(nodeSelector=ON_DEVICES, affinity={"podAffinity": {REQUIRED: [TERM]}})
}


def follow(way, manifest, path):
    steps, template = parse_path(path), template_of(manifest)
    parent, pod = value_at(manifest, steps[:-1]), template["spec"]
    if moved := re.fullmatch(r"move the term to (\w+), as (.*)", way):
        term = json.dumps(parent.pop(steps[-1]))
        entry = yaml.safe_load(moved[2].replace("<the term>", term))
        value_at(manifest, steps[:-2])[moved[1]] = [entry]
    elif label := re.search(r'label (\S+?)(?::| to) "(\w+)"', way):
        template["metadata"]["labels"][label[1]] = label[2]
    elif way.startswith("give it the key"):
        parent[steps[-1]]["key"] = "example.com/dedicated"
    else:
        assert way.startswith(("remove ", "keep it off ")), f"cannot follow: {way}"
        if way.startswith("remove "):
            del parent[steps[-1]]
        if "the volume" in way:
            del pod["containers"][0]["volumeMounts"]
        if selector := re.search(r"nodeSelector (.*)", way):
            pod.setdefault("nodeSelector", {}).update(yaml.safe_load(selector[1]))


@pytest.mark.parametrize("name", CASES)
def test_every_printed_fix_is_admitted_and_schedules(ns, name):
    answer = ns.apply(CASES[name], flags=["--dry-run=server"], check=False).stderr
    rule = name if name in RULES else "required-pod-affinity"
    [(path, fix)] = [rest for found, *rest in FINDING.findall(answer) if found == rule]
    ways = fix.removesuffix(".").split(", or ")
    for number, way in enumerate(ways):
        fixed, app = copy.deepcopy(CASES[name]), f"way-{number}"
        fixed["metadata"]["name"] = template_of(fixed)["metadata"]["labels"]["app"] = app
        fixed["spec"]["selector"] = {"matchLabels": {"app": app}}
        follow(way, fixed, path)
        assert f"[{name}]" not in ns.apply(fixed).stderr
        assert ns.running(app)
