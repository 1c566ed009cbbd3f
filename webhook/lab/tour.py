"""What `cvk-guard demo` shows. Every line of output comes from a real kubectl."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass

from webhook.drain.contract import MAINTENANCE_TAINT
from webhook.drain.label import DRAIN_SAFE
from webhook.lab import shipped
from webhook.lab.cluster import Lab
from webhook.lab.control_plane import ADMIN, OWNER
from webhook.lab.errors import LabError
from webhook.lab.processes import wait_for
from webhook.model.findings import Action
from webhook.rules import direct_binding, fenced_device, pdb_overlap
from webhook.rules.registry import RULES

NAMESPACE = "edge"
_COLUMNS = "custom-columns=NAME:.metadata.name,NODE:.spec.nodeName"


@dataclass(frozen=True)
class Tour:
    lab: Lab
    heading: Callable[[str], None]
    echo: Callable[[str], None]

    def prepare(self) -> None:
        """What is in the cluster before cvk-guard is."""
        self.lab.add_namespace(NAMESPACE)
        self.lab.run("kubectl", "apply", "-n", NAMESPACE, "-f", _example("fenced-device"))

    def run(self) -> None:
        self._good_deployment()
        for rule in RULES.values():
            self.heading(f"{rule.id} ({rule.default}): {rule.finds}")
            if rule is fenced_device.RULE:
                self._fence()
            elif rule is direct_binding.RULE:
                self._kubectl("create", "-f", _example(rule.id), user=ADMIN, admitted=False)
            else:
                # Two budgets in one apply can outrun the cache.
                shows = "" if rule is pdb_overlap.RULE else f"[{rule.id}]"
                admitted = rule.default is not Action.DENY
                self._kubectl("apply", "-f", _example(rule.id), admitted=admitted, shows=shows)

    def _fence(self) -> None:
        self.echo("# old-agent is older than cvk-guard and tolerates every taint.")
        self._kubectl("taint", "node", "sw-2", str(MAINTENANCE_TAINT), user=ADMIN)
        self._kubectl("scale", "deployment/old-agent", "--replicas=1")
        pods = f"/api/v1/namespaces/{NAMESPACE}/pods?labelSelector=app%3Dold-agent"
        wait_for("the fence", lambda: "[fenced-device]" in str(self.lab.admin.get(pods)))
        why = "jsonpath={.items[0].status.phase}: {.items[0].status.conditions[0].message}"
        self._kubectl("get", "pods", "-l", "app=old-agent", "-o", why, shows="Pending")
        self._kubectl("taint", "node", "sw-2", f"{MAINTENANCE_TAINT}-", user=ADMIN)
        wait_for("the Pod to start", lambda: "Running" in str(self.lab.admin.get(pods)))
        self._kubectl("get", "pods", "-l", "app=old-agent", "-o", _COLUMNS + ",PHASE:.status.phase")

    def _good_deployment(self) -> None:
        self.heading("A Deployment that CVK can drain is admitted, and its Pods get the label")
        self._kubectl("apply", "-f", _example("good"))
        waiting = ("rollout", "status", "deployment/sensor", "--timeout=60s")
        self.lab.run("kubectl", *waiting, "-n", NAMESPACE, user=OWNER)
        label = DRAIN_SAFE.replace(".", r"\.")
        columns = f"{_COLUMNS},DRAIN-SAFE:.metadata.labels.{label}"
        self._kubectl("get", "pods", "-o", columns, shows="true")

    def _kubectl(
        self, *arguments: str, user: str = OWNER, admitted: bool = True, shows: str = ""
    ) -> None:
        result = self.lab.run("kubectl", *arguments, "-n", NAMESPACE, user=user, check=False)
        output = result.stderr + result.stdout
        transcript = f"$ kubectl {shlex.join(arguments)}\n{output.rstrip()}"
        self.echo(transcript.replace(str(shipped.EXAMPLES), "manifests/examples"))
        if (result.returncode == 0) != admitted or shows not in output:
            raise LabError("That is not the answer that the demo expected, so it stops here.")


def _example(name: str) -> str:
    return str(shipped.EXAMPLES / f"{name}.yaml")
