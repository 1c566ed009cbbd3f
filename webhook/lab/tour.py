"""What `cvk-guard demo` shows. Every line of output comes from a real kubectl."""

import shlex
from collections.abc import Callable
from dataclasses import dataclass

from webhook.drain.label import DRAIN_SAFE
from webhook.lab import shipped
from webhook.lab.cluster import Lab
from webhook.lab.control_plane import OWNER
from webhook.lab.errors import LabError
from webhook.model.findings import Action
from webhook.rules.registry import RULES

NAMESPACE = "edge"


@dataclass(frozen=True)
class Tour:
    lab: Lab
    heading: Callable[[str], None]
    echo: Callable[[str], None]

    def run(self) -> None:
        self.lab.add_namespace(NAMESPACE)
        self._good_deployment()
        for rule in RULES.values():
            self.heading(f"{rule.id} ({rule.default}): {rule.finds}")
            self._apply(rule.id, admitted=rule.default is not Action.DENY, shows=f"[{rule.id}]")

    def _good_deployment(self) -> None:
        self.heading("A Deployment that CVK can drain is admitted, and its Pods get the label")
        self._apply("good")
        waiting = ("rollout", "status", "deployment/sensor", "--timeout=60s")
        self.lab.run("kubectl", *waiting, "-n", NAMESPACE, user=OWNER)
        label = DRAIN_SAFE.replace(".", r"\.")
        columns = f"NAME:.metadata.name,NODE:.spec.nodeName,DRAIN-SAFE:.metadata.labels.{label}"
        self._kubectl("get", "pods", "-o", f"custom-columns={columns}", shows="true")

    def _apply(self, example: str, *, admitted: bool = True, shows: str = "") -> None:
        path = str(shipped.EXAMPLES / f"{example}.yaml")
        self._kubectl("apply", "-f", path, admitted=admitted, shows=shows)

    def _kubectl(self, *arguments: str, admitted: bool = True, shows: str = "") -> None:
        result = self.lab.run("kubectl", *arguments, "-n", NAMESPACE, user=OWNER, check=False)
        output = result.stderr + result.stdout
        transcript = f"$ kubectl {shlex.join(arguments)}\n{output.rstrip()}"
        self.echo(transcript.replace(str(shipped.EXAMPLES), "manifests/examples"))
        if (result.returncode == 0) != admitted or shows not in output:
            raise LabError("That is not the answer that the demo expected, so it stops here.")
