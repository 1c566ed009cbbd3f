"""Labs that outlive a test file. One is emptied for the next, which is faster than a new start."""

import base64
import json
from contextlib import ExitStack, closing, contextmanager
from http.client import HTTPConnection

from tests.build import ALL_VIOLATIONS, workload
from tests.records import assert_replays
from webhook.audit.reading.lines import LogReader
from webhook.lab import nodes
from webhook.lab.client import RefusedError
from webhook.lab.cluster import running_lab
from webhook.lab.processes import LOOPBACK, wait_for

# What the control plane makes for itself after its start.
_ITS_OWN = ("serviceaccounts/kube-", "serviceaccounts/default/", "configmaps/kube-system/", "leases/kube-system/", "masterleases/", "flowschemas/", "prioritylevelconfigurations/", "apiregistration.k8s.io/")  # fmt: skip
_ROOT = "/registry/"
_CONTROL_PLANE = ("etcd", "kube-")

running = ExitStack()
_free = []


@contextmanager
def clean_lab(programs):
    if _free:
        lab, original, its_own = _free.pop()
    else:
        its_own = running.enter_context(ExitStack())
        lab = its_own.enter_context(running_lab(programs))
        original = {key for key in _keys(lab) if not key.startswith("minions/")}
    try:
        yield lab
    finally:
        logs = _stop_the_rest(lab)
        # After a restart of the API server, its controllers may back off for a minute.
        if sum(each.name == "kube-apiserver" for each in lab.workspace.children) > 1:
            its_own.close()
        else:
            _empty(lab, original)
            _free.append((lab, original, its_own))
    # Each decision that its servers made must replay to the same answer.
    if logs:
        assert_replays(logs)


def _stop_the_rest(lab):
    """Gives the servers' audit records."""
    for child in lab.workspace.children:
        if not child.name.startswith(_CONTROL_PLANE):
            child.kill()
    entries = []
    for log in lab.workspace.folder.glob("cvk-guard-*.out"):
        entries += LogReader().read_file(str(log))
        log.unlink()
    return entries


def remove(lab, is_unwanted):
    """Straight in etcd, so that no finalizer and no controller has to be waited for."""

    def remove_what_is_left():
        left = list(filter(is_unwanted, _keys(lab)))
        # A controller can make Pods for as long as its namespace is there.
        left.sort(key=lambda key: not key.startswith("namespaces/"))
        for start in range(0, len(left), 100):
            deletions = [{"request_delete_range": {"key": _encoded(_ROOT + key)}} for key in left[start : start + 100]]  # fmt: skip
            _etcd(lab, "txn", {"success": deletions})
        return not left

    wait_for("the objects to go", remove_what_is_left)


def _empty(lab, original):
    remove(lab, lambda key: key not in original and not key.startswith(_ITS_OWN))
    nodes.add_usual_nodes(lab.admin)
    # The API server goes on enforcing a deleted admission policy for up to a second.
    wait_for("admission to be open", lambda: _admits_anything(lab))


def _admits_anything(lab):
    path = "/apis/apps/v1/namespaces/default/deployments?dryRun=All"
    try:
        return lab.admin.call("POST", path, workload(**ALL_VIOLATIONS))
    except RefusedError:
        return False


def _keys(lab):
    every = {"key": _encoded(_ROOT), "range_end": _encoded(_ROOT[:-1] + "0"), "keys_only": True}
    found = _etcd(lab, "range", every)["kvs"]
    return [base64.b64decode(each["key"]).decode().removeprefix(_ROOT) for each in found]


def _etcd(lab, verb, body):
    with closing(HTTPConnection(LOOPBACK, lab.control_plane.etcd_port, timeout=60)) as link:
        link.request("POST", f"/v3/kv/{verb}", json.dumps(body))
        reply = link.getresponse()
        assert reply.status == 200, reply.read()
        return json.load(reply)


def _encoded(key):
    return base64.b64encode(key.encode()).decode()
