"""What was written against the first release, or stored by it, works in this one."""

import gzip
import json
import subprocess
from datetime import datetime

import pytest
import yaml

from tests.build import ROOT
from tests.command import cvk_guard
from tests.compatibility import interface
from tests.compatibility.interface import KEYS, LOG, RELEASED, lost
from webhook.audit.keys import SigningKey, public_keys_in
from webhook.manifests.policy_file import parse_stored
from webhook.tls.material import Terms, can_serve, next_step, read_material

DECISIONS = [each for each in map(json.loads, LOG.read_text().splitlines()) if "id" in each]


@pytest.mark.parametrize("name", ["flags", "json_fields", "policy_keys", "chart_values"])
def test_no_public_name_is_lost(name):
    assert lost(name, getattr(interface, name)()) == []


@pytest.mark.parametrize("path", sorted(RELEASED.glob("policies/*")), ids=lambda path: path.name)
def test_a_policy_loads(path):
    assert cvk_guard("policy", "validate", path).returncode == 0


@pytest.mark.parametrize("path", sorted(RELEASED.glob("values/*")), ids=lambda path: path.name)
def test_chart_values_render(programs, path):
    command = [programs.path("helm"), "template", "x", ROOT / "manifests/chart", "-f", path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    [stored] = (each for each in yaml.safe_load_all(result.stdout) if each["kind"] == "Policy")
    parse_stored(stored, "cvk-guard")
    given = yaml.safe_load(path.read_text()).get("policy") or {}
    assert stored["spec"] == {key: each for key, each in given.items() if each != ""}


@pytest.fixture(params=["log", "database"])
def source(request, tmp_path):
    if request.param == "log":
        return "--from", LOG
    (tmp_path / "audit.db").write_bytes(gzip.decompress((RELEASED / "audit.db.gz").read_bytes()))
    return "--from", tmp_path / "audit.db"


def test_records_list_verify_and_replay(source):
    def audit(*command):
        result = cvk_guard("audit", *command, *source, "-o", "json")
        assert result.returncode == 0, result.stdout + result.stderr
        return json.loads(result.stdout)

    listed = audit("list", "--dry-runs", "--limit", 0)["decisions"]
    assert sorted(listed, key=lambda each: each["seq"]) == DECISIONS
    assert audit("verify", "--public-key", KEYS)["ok"]
    assert audit("replay", "--dry-runs")["summary"] == {"same": len(DECISIONS), "flipped": 0, "unknown": 0}  # fmt: skip
    for each in DECISIONS[::8]:
        [again] = audit("replay", each["id"])["results"]
        rules = {one["rule"] for one in (*again["findings"], *again["notReplayable"])}
        assert rules >= {one["rule"] for one in each["findings"]}


def test_attest_says_what_these_records_cannot_show(source):
    result = cvk_guard("audit", "attest", *source, "--public-key", KEYS, "--until=2100-01-01")
    assert (result.returncode, "whole and signed" in result.stdout) == (1, True)
    assert "not whether the API server asked it" in result.stdout


def test_a_node_that_a_record_lacks_is_not_taken_to_be_absent():
    under = "--policy", RELEASED / "policies/mixed-cluster.yaml"
    result = cvk_guard("audit", "replay", "pinned-by-class", "--from", LOG, *under)
    assert (result.returncode, result.stdout.partition(":")[0]) == (1, "unknown")


def test_the_secrets_are_used_as_they_are():
    stored = json.loads((RELEASED / "secrets.json").read_text())
    material = read_material({name: pem.encode() for name, pem in stored["certs"].items()})
    then = datetime.fromisoformat(stored["time"])
    year = material.leaf.certificate.not_valid_after_utc - then
    terms = Terms(("cvk-guard.cvk-guard.svc",), 10 * year, year)
    assert can_serve(material, then)
    assert next_step(material, terms, then, authority_is_settled=True) is None
    key = SigningKey.from_pem(stored["auditKey"]["key.pem"].encode(), "key")
    assert list(public_keys_in(KEYS.read_text(), "keys")) == [key.id]
