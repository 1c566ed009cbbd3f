"""The ConfigMaps that keep the records, on the real API server, written by two streams at once."""

import asyncio
import json
import random
import uuid

import pytest

from tests.build import VIOLATIONS, workload
from tests.command import cvk_guard
from tests.e2e.kube import Namespace
from tests.e2e.loops import play
from tests.records import Log
from webhook.audit.configmaps import segments, selection, writer
from webhook.audit.keys import SigningKey
from webhook.audit.record import Store
from webhook.audit.writing.journal import Journal
from webhook.cli.common import Kubeconfig
from webhook.cli.live import reached


class Site:
    def __init__(self, lab, folder):
        self.ns, self.key, self._random = Namespace(lab), SigningKey(), random.Random(1)
        self._kubeconfig = str(lab.control_plane.kubeconfig("admin"))
        self.key_file = folder / "key.pem"
        self.key_file.write_text(self.key.public_pem)

    def write(self, rounds, per_round):
        """`per_round` is given each replica's log, and the two then write at the same time."""

        async def scenario():
            async with reached(Kubeconfig(self._kubeconfig, "")) as api:
                pairs = [self._replica(api) for _ in range(2)]
                for _ in range(rounds):
                    for log, _ in pairs:
                        per_round(log)
                    await asyncio.gather(*(each.flush() for _, each in pairs))
                for log, each in pairs:
                    log.journal.close()
                    await each.close()

        play(scenario())

    def _replica(self, api):
        log = Log(key=self.key)
        log.journal = Journal()
        log.journal.stores = (Store.CLUSTER,)
        made = writer.ClusterWriter(api, self.ns.name, log.journal, 3)
        log.journal.sinks.append(made.add)
        log.journal.set_policy(log.policy)
        log.journal.set_key(self.key)
        return log, made

    def refuse(self, log, user=None, **fields):
        pick = self._random
        app, team = f"app-{pick.randrange(2000)}", f"team-{pick.randrange(200)}"
        image = f"flash:{app}-{pick.getrandbits(28):x}.tar"
        manifest = workload(name=app, image=image, **pick.choice(list(VIOLATIONS.values())))
        uid = str(uuid.UUID(int=pick.getrandbits(128)))
        log.add(manifest, user=user or f"{team}-ci", namespace=team, uid=uid, **fields)

    def audit(self, *arguments):
        return cvk_guard("audit", *arguments, "--kubeconfig", self._kubeconfig, "--own-namespace", self.ns.name)  # fmt: skip

    def streams(self):
        verified = json.loads(self.audit("verify", "--public-key", self.key_file, "-o", "json").stdout)  # fmt: skip
        assert verified["ok"], verified
        return verified["streams"]


@pytest.fixture
def site(shared_lab, tmp_path, monkeypatch):
    monkeypatch.setattr(writer, "BATCH_SECONDS", 0)
    made = Site(shared_lab, tmp_path)
    yield made
    made.ns.delete()


def test_it_holds_twenty_thousand_refusals(site):
    site.write(5, lambda log: [site.refuse(log) for _ in range(2000)])
    streams = site.streams()
    assert [(each["decisions"], each["omitted"]) for each in streams] == [(10_000, 0)] * 2


def test_dry_runs_stay_out_and_the_rest_verifies(site):
    site.write(3, lambda log: [site.refuse(log, dry_run=number != 5) for number in range(20)])
    assert [each["decisions"] for each in site.streams()] == [3, 3]


def test_old_records_age_out_and_the_rest_verifies(site, monkeypatch):
    monkeypatch.setattr(segments, "SEGMENT_BYTES", 1)
    site.write(40, site.refuse)
    assert 25 < sum(each["decisions"] for each in site.streams()) <= 32
    assert "Older records have aged out" in site.audit("list").stderr


def test_a_noisy_caller_loses_only_its_own_records_and_is_named(site, monkeypatch):
    monkeypatch.setattr(segments, "FIRST_SCARCE", 0)
    monkeypatch.setattr(selection, "BURST_BYTES", 10_000)
    site.write(
        3, lambda log: [site.refuse(log, "quiet" if n == 50 else "noisy") for n in range(99)]
    )
    kept = sum(each["decisions"] for each in site.streams())
    quiet = site.audit("list", "--user=quiet")
    assert (quiet.stdout.splitlines()[-1].split(".")[0], kept < 50) == ("6 decisions", True)
    assert f"for other callers: {6 * 99 - kept} of noisy." in quiet.stderr


def test_a_full_backlog_is_accounted_for(site, monkeypatch):
    monkeypatch.setattr(writer, "MAX_BACKLOG_BYTES", 30_000)
    site.write(2, lambda log: [site.refuse(log) for _ in range(50)])
    lost = 200 - sum(each["decisions"] for each in site.streams())
    assert f"left out {lost} records, which came faster" in site.audit("list").stderr
