import re

import pytest

from tests.build import ROOT
from tests.command import cvk_guard
from webhook.drain.blocker import Reason
from webhook.manifest.policy_file import parse_policy
from webhook.rules.registry import RULES

PAGES = [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), ROOT / "certs/README.md"]


def test_the_rule_table_has_each_rule_with_its_default():
    page = (ROOT / "docs/rules.md").read_text()
    rows = re.findall(r"^\| `([a-z-]+)` \|.*\| (deny|warn) \|$", page, re.MULTILINE)
    assert rows == [(rule.id, rule.default) for rule in RULES.values()]


def test_the_forecast_has_no_reason_that_is_not_documented():
    page = (ROOT / "docs/devices.md").read_text()
    rows = re.findall(r"^\| `([a-z-]+)` \|.*\| (?:`\w+`|Both) \|$", page, re.MULTILINE)
    assert rows == list(Reason)


def test_the_example_policy_loads():
    [example] = re.findall(
        r"```yaml\n(apiVersion.*?)```", (ROOT / "docs/policy.md").read_text(), re.DOTALL
    )
    assert parse_policy(example, "example", "cvk-guard")[0].spec.exceptions


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        text = target.read_text() if target.suffix == ".md" else ""
        headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
        anchors = [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]
        if not target.exists() or anchor not in ("", *anchors):
            broken.append((path, anchor))
    assert broken == []


WORKED_EXAMPLES = re.findall(
    r"```console\n\$ cvk-guard (.*?)\n(.*?)```", (ROOT / "docs/placement.md").read_text(), re.DOTALL
)


@pytest.mark.parametrize(("command", "output"), WORKED_EXAMPLES, ids=["typo", "zoned"])
def test_a_worked_example_shows_the_real_output(command, output):
    assert cvk_guard(*command.split(), cwd=ROOT).stdout == output
