"""Seeded random clusters and Pods that use every filter, close enough together to collide."""

import random

from tests.build import HOSTNAME, REQUIRED, workload

ZONE = "topology.kubernetes.io/zone"
NAMESPACES = {"red": {"team": "a"}, "blue": {"team": "b"}}
PRIORITY_CLASSES = [
    {"metadata": {"name": "low"}, "value": -10},
    {"metadata": {"name": "usual"}, "value": 5, "globalDefault": True},
    {"metadata": {"name": "high"}, "value": 100},
    {"metadata": {"name": "polite"}, "value": 100, "preemptionPolicy": "Never"},
]
RUNTIME_CLASS = {
    "metadata": {"name": "heavy"},
    "handler": "heavy",
    "overhead": {"podFixed": {"cpu": "500m", "memory": "256Mi"}},
    "scheduling": {"tolerations": [{"key": "a", "operator": "Exists"}]},
}
EFFECTS = ["NoSchedule", "NoExecute", "PreferNoSchedule"]
LABELS = {ZONE: ["x", "y", "z"], "disk": ["ssd", "hdd", ""], "rank": ["1", "5", "10", "text"]}
POD_LABELS = {"app": ["web", "db"], "tier": ["edge", "core"]}


class Dice(random.Random):
    def __init__(self, seed, is_current):
        super().__init__(seed)
        # False before Kubernetes 1.34, where some fields are dropped or mean less.
        self.is_current = is_current
        self.names = [f"n{seed}-{number}" for number in range(self.randint(2, 6))]

    def chance(self, share):
        return self.random() < share

    def some(self, make, share, most=2):
        return [make() for _ in range(self.randint(1, most))] if self.chance(share) else []

    def pick(self, choices, share):
        return {key: self.choice(values) for key, values in choices.items() if self.chance(share)}

    def node(self, name):
        room = {
            "pods": self.choice(["2", "4", "110", "110"]),
            **self.pick(
                {"cpu": ["1", "2", "1500m", "4"], "memory": ["1Gi", "2Gi", "2G", "4Gi"]}, 0.9
            ),
            **self.pick({"example.com/gpu": ["1", "2"], "ephemeral-storage": ["1Gi"]}, 0.4),
        }
        taints = {
            (key, effect): {"key": key, "value": self.choice(["", "1"]), "effect": effect}
            for key, effect in self.some(lambda: (self.choice("ab"), self.choice(EFFECTS)), 0.25)
        }
        return {
            "metadata": {"name": name, "labels": {HOSTNAME: name, **self.pick(LABELS, 0.85)}},
            "spec": {"taints": list(taints.values()), "unschedulable": self.chance(0.08)},
            "status": {"capacity": room, "allocatable": room},
        }

    def resident(self, name):
        anti = self.some(self.term, 0.12, 1)
        spec = {
            "nodeName": self.choice(self.names),
            "affinity": {"podAntiAffinity": {REQUIRED: anti}},
            **self.pick({"priorityClassName": ["low", "high"]}, 0.4),
        }
        return self.pod(name, spec)

    def probe(self, name, *, may_preempt):
        spec = {
            "nodeSelector": self.pick(LABELS, 0.06),
            "tolerations": self.some(self.toleration, 0.5),
            "affinity": {
                "podAffinity": {REQUIRED: self.some(self.term, 0.15)},
                "podAntiAffinity": {REQUIRED: self.some(self.term, 0.2)},
            },
            "topologySpreadConstraints": [
                self.spread(key) for key in (ZONE, HOSTNAME, "disk") if self.chance(0.2)
            ],
            "priorityClassName": "polite",
        }
        if terms := self.some(self.node_term, 0.25):
            spec["affinity"]["nodeAffinity"] = {REQUIRED: {"nodeSelectorTerms": terms}}
        if may_preempt:
            spec["priorityClassName"] = self.choice(["high", "high", "", "low", "polite"])
        return self.pod(name, spec, cpu=self.choice(["1", "2"]) if may_preempt else None)

    def pod(self, name, spec, cpu=None):
        ports = self.some(self.port, 0.2, 1)
        starting = self.some(lambda: self.container(is_init=True), 0.25, 3)
        containers = [{**self.container(), "ports": ports}, *self.some(self.container, 0.2, 1)]
        if cpu:
            containers[0]["resources"] = {"requests": {"cpu": cpu}}
        if ports and self.chance(0.2):
            spec["hostNetwork"] = True
            ports[0].pop("hostPort")
        elif starting and self.is_current and self.chance(0.3):
            starting[0]["ports"] = [{"containerPort": 81, "hostPort": 81}]
        if self.is_current and not cpu and self.chance(0.1):
            amounts = self.pick({"cpu": ["2", "3"], "memory": ["2Gi", "3Gi"]}, 0.7)
            spec["resources"] = {self.choice(["requests", "limits"]): amounts}
        for number, container in enumerate((*starting, *containers)):
            container |= {"name": f"c{number}", "image": "flash:a.tar"}
        spec |= self.pick({"runtimeClassName": ["heavy"]}, 0.08)
        manifest = workload("Pod", name, containers=containers, initContainers=starting, **spec)
        manifest["metadata"] |= {
            "labels": self.pick(POD_LABELS, 0.85),
            "namespace": self.choice(["red", "red", "red", "blue"]),
        }
        return manifest

    def container(self, *, is_init=False):
        sizes = {"cpu": ["0", "250m", "0.5", 0.25], "memory": ["256Mi", "0.25Gi", "3e8", "100M"]}
        requests = self.pick(sizes, 0.5) | self.pick({"ephemeral-storage": ["600Mi"]}, 0.04)
        limits = self.pick({"cpu": ["500m"], "memory": ["400Mi"]}, 0.2)
        limits |= self.pick({"example.com/gpu": [1]}, 0.06)
        sidecar = {"restartPolicy": "Always"} if is_init and self.chance(0.5) else {}
        return {"resources": {"requests": requests, "limits": limits}, **sidecar}

    def port(self):
        number = self.choice([80, 80, 81])
        extra = {"protocol": ["TCP", "UDP"], "hostIP": ["0.0.0.0", "127.0.0.1", "127.0.0.2"]}
        return {"containerPort": number, "hostPort": number, **self.pick(extra, 0.4)}

    def toleration(self):
        key = self.choice(["a", "b", "", "node.kubernetes.io/unschedulable"])
        how = (
            {"value": self.choice(["", "1"])}
            if key and self.chance(0.5)
            else {"operator": "Exists"}
        )
        return {"key": key, **how, **self.pick({"effect": EFFECTS}, 0.4)}

    def requirement(self, labels, *more_operators):
        key, operator = (
            self.choice(list(labels)),
            self.choice(["In", "NotIn", "Exists", "DoesNotExist", *more_operators]),
        )
        if operator in ("Gt", "Lt"):
            return {"key": "rank", "operator": operator, "values": [self.choice(["1", "5", "7"])]}
        values = self.sample(labels[key], self.randint(1, 2)) if "In" in operator else []
        return {"key": key, "operator": operator, "values": values}

    def node_term(self):
        def field():
            operator = self.choice(["In", "NotIn"])
            return {
                "key": "metadata.name",
                "operator": operator,
                "values": [self.choice(self.names)],
            }

        return {
            "matchExpressions": self.some(lambda: self.requirement(LABELS, "Gt", "Lt"), 0.85),
            "matchFields": self.some(field, 0.2, 1),
        }

    def selecting(self, *key_fields):
        """A selector on `app`, and perhaps `tier` through one of the `...LabelKeys` fields."""
        on_app = {"app": POD_LABELS["app"]}
        by_label, by_expression = (
            {"matchLabels": self.pick(on_app, 1)},
            {"matchExpressions": [self.requirement(on_app)]},
        )
        selector = self.choice([by_label] * 6 + [by_expression] * 3 + [{}, None])
        has_keys = key_fields and selector is not None and self.chance(0.25)
        return {
            "labelSelector": selector,
            **({self.choice(key_fields): ["tier"]} if has_keys else {}),
        }

    def term(self):
        reach = {
            "namespaces": [["blue"], ["red", "blue"]],
            "namespaceSelector": [{}, {"matchLabels": {"team": "b"}}],
        }
        key_fields = ("matchLabelKeys", "mismatchLabelKeys") if self.is_current else ()
        return {
            "topologyKey": self.choice([ZONE, HOSTNAME]),
            **self.selecting(*key_fields),
            **self.pick(reach, 0.15),
        }

    def spread(self, key):
        is_hard = self.chance(0.85)
        policies = dict.fromkeys(("nodeAffinityPolicy", "nodeTaintsPolicy"), ("Honor", "Ignore"))
        return {
            "topologyKey": key,
            "maxSkew": self.choice([1, 1, 1, 2]),
            "whenUnsatisfiable": "DoNotSchedule" if is_hard else "ScheduleAnyway",
            **self.selecting("matchLabelKeys"),
            **self.pick(policies, 0.4),
            **self.pick({"minDomains": [2, 3, 5]}, 0.3 * is_hard),
        }
