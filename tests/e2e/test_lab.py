from contextlib import closing

from tests.build import workload
from webhook.lab.kubelet import BOUND_PODS


def test_the_kubelets_watch_opens_when_the_last_write_was_not_a_pods(ns):
    ns.create(workload("Pod"))
    ns.running()
    ns.kubectl("create", "configmap", "later")
    with closing(ns.lab.admin.watch(BOUND_PODS)) as events:
        assert next(events)["type"] == "ADDED"
