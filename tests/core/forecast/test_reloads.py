"""When a hand-made reload holds its device."""

from datetime import timedelta

import pytest

from tests.build import NOW, binding, cluster, device, validate
from tests.fleet import action, switch, upgrade
from webhook.core.model.cluster import ResourceKind
from webhook.lab.cvk import unmanaged_device

DELAYED = {"delaySeconds": 7200}
CAMPAIGN = {"topology.cisco.vk/campaign-name": "west"}


def ago(minutes):
    return (NOW - timedelta(minutes=minutes)).isoformat()


def at(manifest, phase="", minutes=1, **metadata):
    meta = {**manifest["metadata"], "creationTimestamp": ago(minutes), **metadata}
    return {**manifest, "metadata": meta, "status": {"phase": phase}}


def cancel(phase, minutes=1, **metadata):
    return at(action("CancelReboot", name="cancel"), phase, minutes, **metadata)


def bind(snapshot):
    return validate(binding("sw-1"), snapshot=snapshot, user="system:kube-scheduler")


def state(*operations, on=None):
    findings = bind(cluster(device(), on or unmanaged_device("sw-1", 443), *operations)).findings
    return findings[0].message.partition("/op is ")[2].partition(".")[0] if findings else None


@pytest.mark.parametrize(
    ("operations", "expected"),
    [
        ([at(action())], "pending"),
        ([at(action("FactoryReset"), "Running")], "running"),
        ([at(action(), "Pending", 600)], "pending"),
        ([at(action(arguments=DELAYED), "Succeeded", 119)], "delayed"),
        ([at(upgrade(), "Transferring", 600)], "running"),
        ([at(upgrade(), "APhaseOfANewerCvk")], "running"),
        ([at(upgrade(maintenanceWindow={"notBefore": ago(-60)}), "Pending", 9000)], "pending"),
        ([action()], "pending"),
        *(([at(action(), phase)], None) for phase in ("Succeeded", "Failed", "Rejected")),
        *(([at(upgrade(), phase)], None) for phase in ("Succeeded", "RolledBack", "Cancelled")),
        ([at(action(arguments=DELAYED), "Succeeded", 121)], None),
        ([at(action(arguments=DELAYED), "Failed")], None),
        ([at(action(), "", 61)], None),
        ([at(action(), "Running", 61)], None),
        ([at(upgrade(), "Activating", 27 * 60)], None),
        ([at(action(), deletionTimestamp=ago(0))], None),
        ([at(action(device="sw-2"))], None),
        ([at(action("KillProcess"), "Running")], None),
        ([at(upgrade(strategy="NoReboot"), "Staging")], None),
        ([at(action(arguments=DELAYED), "Succeeded", 5), cancel("Succeeded")], None),
        ([at(action(arguments=DELAYED), "Succeeded", 5), cancel("Failed")], "delayed"),
        ([at(action(arguments=DELAYED), "Succeeded"), cancel("Succeeded", 5)], "delayed"),
        ([at(action(arguments=DELAYED), "Succeeded", resourceVersion="10"), cancel("Succeeded", resourceVersion="9")], "delayed"),
        ([at(action(), "Pending", 5), cancel("Succeeded")], "pending"),
        ([at(upgrade(), "Activating", 5), cancel("Succeeded")], "running"),
    ],
)  # fmt: skip
def test_a_reload_holds_from_its_creation_until_it_is_over(operations, expected):
    assert state(*operations) == expected


def test_on_a_managed_device_only_a_hand_made_one_that_cvk_has_taken_up_holds():
    of_a_campaign = at(upgrade(), "Pending", annotations=CAMPAIGN)
    cases = [at(upgrade()), of_a_campaign, at(upgrade(), "Staging")]
    assert [state(each, on=switch()) for each in cases] == [None, None, "running"]
    assert state(of_a_campaign) == "pending"


def test_without_the_operations_the_fence_is_unchecked():
    snapshot = cluster(device(), unmanaged_device("sw-1", 443))
    snapshot.missing[ResourceKind.ACTIONS] = "forbidden"
    assert [each.rule for each in bind(snapshot).unchecked] == ["fenced-device"]


def test_nothing_of_a_file_is_kept():
    put = action(
        "FilePut", arguments={"path": "flash:key", "configMapName": "key", "content": "key"}
    )
    assert "key" not in repr(cluster(put).records[ResourceKind.ACTIONS])
