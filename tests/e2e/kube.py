"""One namespace of the lab, as its non-admin owner sees it."""

import itertools
import json

from tests.e2e import labs
from webhook.lab.client import RefusedError
from webhook.lab.control_plane import ADMIN, OWNER
from webhook.lab.processes import LabError, wait_for

_numbers = itertools.count()


class Namespace:
    def __init__(self, lab, name=None, labels=None):
        self.lab = lab
        self.name = name or f"test-{next(_numbers)}"
        if lab.admin.find(f"/api/v1/namespaces/{self.name}") is None:
            lab.add_namespace(self.name, labels)

    def kubectl(self, *arguments, check=True, user=OWNER, stdin=""):
        return self.lab.run(
            "kubectl", *arguments, "-n", self.name, user=user, check=check, stdin=stdin
        )

    def send(self, verb, *manifests, flags=(), **keys):
        text = "".join(f"---\n{json.dumps(manifest)}\n" for manifest in manifests)
        return self.kubectl(verb, *flags, "-f", "-", stdin=text, **keys)

    def apply(self, *manifests, **keys):
        return self.send("apply", *manifests, **keys)

    def apply_as(self, user, *manifests, **keys):
        flags = (f"--as={user}", "--as-group=system:masters")
        return self.apply(*manifests, flags=flags, user=ADMIN, **keys)

    def refusal(self, *manifests, **keys):
        result = self.apply(*manifests, check=False, **keys)
        assert result.returncode == 1, result.stdout
        return result.stderr

    def path(self, api_version, kind):
        root = "/apis" if "/" in api_version else "/api"
        return f"{root}/{api_version}/namespaces/{self.name}/{kind.lower()}s"

    def create(self, manifest, query=""):
        path = self.path(manifest["apiVersion"], manifest["kind"])
        return self.lab.admin.call("POST", path + query, manifest)

    def dry_run_error(self, manifest):
        """Why the API server would refuse it, or the empty string."""
        try:
            self.create(manifest, "?dryRun=All")
        except RefusedError as error:
            return str(error)
        return ""

    def deployment(self, name="web"):
        return self.lab.admin.get(f"{self.path('apps/v1', 'Deployment')}/{name}")

    def replica_sets(self):
        return self.lab.admin.get(self.path("apps/v1", "ReplicaSet"))["items"]

    def pods(self, app=None):
        query = f"?labelSelector=app%3D{app}" if app else ""
        listed = self.lab.admin.get(self.path("v1", "Pod") + query)["items"]
        return [pod for pod in listed if "deletionTimestamp" not in pod["metadata"]]

    def running(self, app="web", count=1):
        def probe():
            pods = [pod for pod in self.pods(app) if pod["status"]["phase"] == "Running"]
            return pods if len(pods) >= count else None

        try:
            return wait_for(f"{count} running Pods of {app}", probe)
        except LabError as error:
            error.add_note(
                str([(pod["spec"].get("nodeName"), pod["status"]) for pod in self.pods(app)])
            )
            raise

    def rolled_out(self, name="web"):
        def probe():
            deployment = self.deployment(name)
            status, wanted = deployment["status"], deployment["spec"]["replicas"]
            counts = {
                status.get(key, 0) for key in ("replicas", "updatedReplicas", "readyReplicas")
            }
            current = status.get("observedGeneration") == deployment["metadata"]["generation"]
            return deployment if current and counts == {wanted} else None

        return wait_for(f"the rollout of {name}", probe)

    def delete(self):
        labs.remove(
            self.lab, lambda key: key == f"namespaces/{self.name}" or f"/{self.name}/" in key
        )
