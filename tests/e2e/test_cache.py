"""After each kind of trouble, the cache must equal a fresh list of the real API server."""

import asyncio
from contextlib import asynccontextmanager, suppress

import pytest

from tests.build import budget, workload
from tests.e2e.faults import GONE, faulty_proxy
from tests.e2e.kube import Namespace
from tests.e2e.labs import clean_lab
from tests.e2e.loops import play
from webhook.cluster import listing, watch
from webhook.cluster.cache import Cache
from webhook.cluster.connection import connect
from webhook.core.model.cluster import ResourceKind
from webhook.core.snapshot.resources import RESOURCES

QUICK = watch.Timing(watch_seconds=3, grace_seconds=1, longest_retry=0.5, absent_seconds=0.5)


@pytest.fixture(scope="module")
def lab(programs):
    with clean_lab(programs) as running:
        yield running


@pytest.fixture
def ns(lab, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    namespace = Namespace(lab)
    namespace.apply(
        workload(), *(budget(name, maxUnavailable=1) for name in ("changed", "deleted", "kept"))
    )
    return namespace


def change_things(ns):
    ns.apply(budget("changed", maxUnavailable=2), budget("added"), workload(name="added"))
    ns.kubectl("delete", "pdb/deleted")


@asynccontextmanager
async def following(kubeconfig):
    async with connect(kubeconfig) as api:
        cache = Cache(api, timing=QUICK)
        task = asyncio.gather(*(each.run() for each in cache.watchers.values()))
        try:
            await until(lambda: not cache.snapshot.missing)
            yield cache.snapshot
        finally:
            task.cancel()
            with suppress(asyncio.CancelledError):
                await task


async def until(condition):
    async with asyncio.timeout(90):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.1)


def listed(lab):
    found = {}
    for resource in RESOURCES:
        items = (lab.admin.find(resource.path) or {}).get("items", ())
        found[resource.plural] = {
            (raw["metadata"].get("namespace", ""), raw["metadata"]["name"]): resource.read(raw)
            for raw in items
        }
    return found


async def ends_equal(snapshot, lab):
    await until(lambda: not snapshot.missing and snapshot.records == listed(lab))


@pytest.mark.parametrize("fault", ["silence", 410, 403, 429])
def test_a_broken_watch(ns, tmp_path, fault):
    async def scenario():
        async with (
            faulty_proxy(ns.lab.admin, tmp_path) as (proxy, config),
            following(config) as snapshot,
        ):
            proxy.silence_watches()
            proxy.status = fault if fault in (403, 429) else None
            change_things(ns)
            assert (ns.name, "deleted") in snapshot.records[ResourceKind.PDBS]
            if fault != "silence":
                await proxy.end_watches(GONE if fault == 410 else None)
            if proxy.status:
                await until(lambda: snapshot.missing.get(ResourceKind.PDBS) == f"fault {fault}")
                proxy.status = None
            await ends_equal(snapshot, ns.lab)
            assert {b.name for b in snapshot.pdbs.candidates(ns.name, {"app": "web"})} == {
                "changed",
                "kept",
                "added",
            }

    play(scenario())


def test_an_event_of_2_mib_and_no_secret_in_the_cache(ns):
    manifest = workload(
        name="large",
        volumes=[{"name": "v", "flexVolume": {"driver": "a/b", "options": {"a": "hunter2"}}}],
    )
    # The API server writes each `<` as six bytes of JSON.
    manifest["spec"]["template"]["spec"]["containers"][0]["env"] = [
        {"name": "A", "value": "hunter2" + "<" * 400_000}
    ]
    manifest["metadata"]["annotations"] = {"password": "hunter2"}

    async def scenario():
        async with following(str(ns.lab.control_plane.kubeconfig())) as snapshot:
            ns.create(manifest)
            with ns.lab.admin.open("GET", f"{ns.path('apps/v1', 'Deployment')}/large") as response:
                assert len(response.read()) > 2 * 1024 * 1024
            await until(
                lambda: any(
                    name.startswith("large") for _, name in snapshot.records[ResourceKind.PODS]
                )
            )
            await ends_equal(snapshot, ns.lab)
            assert "hunter2" not in repr(snapshot.records)

    play(scenario())
    ns.kubectl("delete", "deployment/large")


def test_a_crd_that_arrives_later_and_goes_again(ns):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    definition = {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": "ciscodevices.cisco.vk"},
        "spec": {
            "group": "cisco.vk",
            "scope": "Namespaced",
            "names": {"kind": "CiscoDevice", "plural": "ciscodevices"},
            "versions": [{"name": "v1alpha1", "served": True, "storage": True, "schema": schema}],
        },
    }
    switch = {
        "apiVersion": "cisco.vk/v1alpha1",
        "kind": "CiscoDevice",
        "metadata": {"name": "sw-1"},
    }

    async def scenario():
        async with following(str(ns.lab.control_plane.kubeconfig())) as snapshot:
            devices = snapshot.records[ResourceKind.DEVICES]
            ns.apply(definition, user="admin")
            ns.kubectl(
                "wait", "--for=condition=Established", "crd/ciscodevices.cisco.vk", user="admin"
            )
            ns.create({**switch, "spec": {"password": "hunter2", "nodeName": "node-1"}})
            await until(lambda: devices)
            assert (devices[ns.name, "sw-1"].node, "hunter2" in repr(devices)) == (
                "node-1",
                False,
            )
            ns.kubectl("delete", "crd/ciscodevices.cisco.vk", user="admin")
            await until(lambda: not devices and not snapshot.missing)

    play(scenario())


def test_an_api_server_restart(ns):
    async def scenario():
        async with following(str(ns.lab.control_plane.kubeconfig())) as snapshot:
            restart = asyncio.create_task(
                asyncio.to_thread(ns.lab.control_plane.restart_api_server)
            )
            await until(lambda: ResourceKind.PDBS in snapshot.missing)
            await restart
            change_things(ns)
            await ends_equal(snapshot, ns.lab)

    play(scenario())
