"""The client against the simulator, over real sockets."""

import asyncio
import json
import ssl
from contextlib import closing

import pytest

from webhook.core.cvk.apps import sort_apps, state_of
from webhook.core.model.cvk import Connection, Device
from webhook.core.model.readings import Room
from webhook.devices import iosxe_replies as replies
from webhook.devices import reader as reader_module
from webhook.devices.access import Access
from webhook.devices.credentials import Login
from webhook.devices.iosxe_replies import CONFIGURATION, OPERATIONAL
from webhook.devices.reader import Reader
from webhook.lab.device_replies import PLANTED_SECRET, SimulatedApp, app_of
from webhook.lab.restconf import PASSWORD, USERNAME, SimulatedDevice, Simulator

UID = "7d1f0c52-5b0e-4c1a-9a3e-2f6b8c4d0e11"


@pytest.fixture(scope="module")
def simulator(tmp_path_factory):
    with closing(Simulator(tmp_path_factory.mktemp("switch"))) as running:
        yield running


class Bench:
    def __init__(self, simulator, **access):
        self.now, self.password = 0.0, PASSWORD
        self._tls = ssl.create_default_context(cadata=simulator.ca_pem)
        self.reader = Reader(
            Access(frozenset({"net"}), **access), self._login, clock=lambda: self.now
        )

    async def _login(self, device):
        tls = self._tls if device.connection.uses_tls else None
        return Login(device.connection, self.password.encode(), tls)

    def read(self, *devices, seconds=30, **keys):
        async def read_and_let_sockets_close():
            readings = await self.reader.read_all(devices, seconds, **keys)
            for _ in range(10):
                await asyncio.sleep(0)
            return readings

        readings = asyncio.run(read_and_let_sockets_close())
        assert PLANTED_SECRET not in repr(readings)
        return readings[devices[0].key]


def target(simulated, name="sw", namespace="net", driver="XE", **keys):
    connection = Connection(**{"address": "127.0.0.1", "port": simulated.port, "username": USERNAME, "uses_tls": True, **keys})  # fmt: skip
    return Device(namespace, name, name, driver, connection=connection)


def state(reading):
    return state_of(reading, sort_apps(reading, []))


def test_both_trees_are_read_and_nothing_is_written(simulator):
    apps = [app_of(UID, state=None), SimulatedApp("guestshell", "DEPLOYED", is_configured=False)]
    switch = simulator.add(SimulatedDevice(apps))
    reading = Bench(simulator).read(target(switch))
    assert [(app.state, app.pod) for app in reading.apps] == [("", "edge/probe"), ("DEPLOYED", "")]
    assert reading.resources == {"cpuUnits": Room(6900, 7400), "memoryMb": Room(1920, 2048), "storageMb": Room(9488, 10000)}  # fmt: skip
    assert state(reading) == ("busy", "1 foreign app and 1 orphan app")
    assert switch.requests == [
        f"GET /restconf/data/{tree}" for tree in (CONFIGURATION, OPERATIONAL)
    ]


def test_iox_being_off_is_shown(simulator):
    switch = simulator.add(SimulatedDevice(iox_enabled=False))
    assert state(Bench(simulator).read(target(switch))) == ("idle", "no apps, and IOx is off")


def test_an_environment_value_that_imitates_a_label_or_a_state_stays_out(simulator):
    labels = app_of(UID, f"edge/{PLANTED_SECRET}").options
    imitation = app_of(UID, options=("-e A='", *labels), state=f"{PLANTED_SECRET}\n")
    late = app_of("0" * 32, options=(*app_of("0" * 32).options, "-e A='", *labels))
    switch = simulator.add(SimulatedDevice([imitation, late]))
    apps = Bench(simulator).read(target(switch)).apps
    assert [(app.pod, app.contradiction) for app in apps] == [("edge/probe", ""), ("", "")]


@pytest.mark.parametrize("tree", [CONFIGURATION, OPERATIONAL], ids=["configuration", "operational"])
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        *((fault, "") for fault in ("empty-204", "empty-200", "empty-object", "empty-container")),
        ("401", "unauthorized"),
        *((fault, "not-found") for fault in ("404", "404-empty")),
        *((fault, "http-error") for fault in ("500-in-use", "502-html", "503-html", "504-lock-denied")),
        *((fault, "odd-reply") for fault in ("200-html", "200-errors", "errors-beside", "wrong-shape", "cut-off")),
        ("drop", "connection"),
        ("redirect", "redirect"),
        *((fault, "too-large") for fault in ("oversized", "endless")),
        ("hang", "timeout"),
    ],
)  # fmt: skip
def test_only_an_empty_reply_is_idle(simulator, tree, fault, cause):
    switch = simulator.add(SimulatedDevice(faults={tree: fault}))
    reading = Bench(simulator).read(target(switch), seconds=0.2 if fault == "hang" else 30)
    assert (reading.cause, state(reading)[0]) == (cause, "unknown" if cause else "idle")
    assert all(PLANTED_SECRET not in each for each in switch.requests)


@pytest.mark.parametrize(("fault", "cause"), [("404", "not-found"), ("hang", "timeout")])
def test_the_configuration_still_counts_when_the_other_tree_fails(simulator, fault, cause):
    switch = simulator.add(SimulatedDevice([app_of(UID)], faults={OPERATIONAL: fault}))
    reading = Bench(simulator).read(target(switch), seconds=2)
    assert ([app.state for app in reading.apps], reading.cause) == (["state unknown"], cause)


def test_a_stopped_framework_is_iox_off_and_an_unset_amount_is_no_failure():
    globals_ = {"iox-enabled": True, "iox-caf-status": "iox-stat-no-run"}
    tree = {"app-globals": globals_, "app-resources": [{"cpu": [{"quota-unit": ""}]}]}
    operational = replies.decode(
        json.dumps({OPERATIONAL: tree}).encode(), OPERATIONAL, replies.Operational
    )
    assert state(replies.reading_of(replies.Configuration(), operational)) == (
        "idle",
        "no apps, and IOx is off",
    )


@pytest.mark.parametrize(
    ("keys", "says"),
    [
        ({"namespace": "other"}, "devices.namespaces"),
        ({"driver": "NXOS"}, "only the driver XE"),
        ({"uses_tls": False}, "devices.allowPlainHttp"),
        ({"skips_verification": True}, "devices.allowUnverifiedTls"),
        ({"needs_worker_files": True}, "caSecretRef"),
    ],
)
def test_a_device_that_is_not_set_up_is_never_dialled(simulator, keys, says):
    switch = simulator.add(SimulatedDevice(), uses_tls=keys.get("uses_tls", True))
    reading = Bench(simulator).read(target(switch, **keys))
    assert (says in reading.not_read, state(reading)[0], switch.requests) == (True, "unknown", [])


def test_plain_http_by_opt_in_and_never_through_a_proxy(simulator, monkeypatch):
    switch, proxy = (simulator.add(SimulatedDevice(), uses_tls=False) for _ in range(2))
    monkeypatch.setenv("http_proxy", f"http://127.0.0.1:{proxy.port}")
    monkeypatch.setenv("no_proxy", "")
    reading = Bench(simulator, allow_plain_http=True).read(target(switch, uses_tls=False))
    assert (state(reading)[0], proxy.requests) == ("idle", [])


def test_an_address_is_a_host_and_nothing_more(simulator):
    switch = simulator.add(SimulatedDevice())
    assert "no host name" in Bench(simulator).read(target(switch, address="a@127.0.0.1/b")).failure


def test_a_rejected_password_is_not_sent_again_until_it_changes(simulator):
    switch, bench = simulator.add(SimulatedDevice(password="new")), Bench(simulator)
    for bench.now in (0, 100, 500):
        assert bench.read(target(switch), afresh=True).cause == "unauthorized"
    assert len(switch.requests) == 1
    bench.password = "new"
    assert not bench.read(target(switch)).failure


def test_failures_back_off_and_successes_are_kept_briefly(simulator):
    switch = simulator.add(SimulatedDevice(faults={CONFIGURATION: "503-html"}))
    bench, asked_at = Bench(simulator), []
    for bench.now in range(9):
        before = len(switch.requests)
        bench.read(target(switch), afresh=True)
        asked_at += [bench.now] * (len(switch.requests) - before)
    assert asked_at == [0, 1, 3, 7]
    switch.faults.clear()
    counts = []
    for bench.now, afresh in ((20, False), (25, False), (26, True), (40, False)):
        switch.requests.clear()
        bench.read(target(switch), afresh=afresh)
        counts.append(len(switch.requests))
    assert counts == [2, 0, 2, 2]


def test_one_request_at_a_time_per_device_and_a_bound_overall(simulator, monkeypatch):
    shared = simulator.add(SimulatedDevice(delay_seconds=0.02))
    Bench(simulator).read(*(target(shared, f"sw-{n}") for n in range(5)))
    assert (len(shared.requests), shared.most_open_requests) == (10, 1)

    monkeypatch.setattr(reader_module, "AT_ONCE", 2)
    silent = [simulator.add(SimulatedDevice(faults={CONFIGURATION: "hang"})) for _ in range(4)]
    reading = Bench(simulator).read(*(target(each, f"sw-{each.port}") for each in silent), seconds_in_all=0.5)  # fmt: skip
    assert reading.cause == "out-of-time"
    assert [each.requests for each in silent[2:]] == [[], []]
