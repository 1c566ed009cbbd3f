"""One webhook configuration: what it holds, who wrote that, and what others have added."""

from dataclasses import dataclass
from functools import cached_property

import msgspec

from webhook.core.model.objects import Json, Record
from webhook.core.model.paths import value_at
from webhook.core.policy import resource
from webhook.core.policy.cel.webhooks import NAMESPACE_LABEL
from webhook.core.policy.resource import Settings, short_digest

REGISTERED = f"{resource.GROUP}/registered"


class Author(Record, frozen=True):
    """What two replicas that have one policy can still differ in."""

    version: str = ""
    cvk_namespace: str = ""


class Stamp(Record, frozen=True):
    """The annotation that a replica writes along with the webhooks."""

    author: Author = Author()
    # A digest of the policy as it was written, and of the chart's settings.
    inputs: str = ""
    # A digest of the webhooks, less what others may add.
    webhooks: str = ""
    # False while only the webhook of the probe is registered.
    is_complete: bool = False
    own_terms: list[Json] = []
    # By webhook.
    kept_terms: dict[str, list[Json]] = {}


@dataclass(frozen=True)
class Configuration:
    raw: Json

    @property
    def webhooks(self) -> list[Json]:
        return list(self.raw.get("webhooks") or ())

    @cached_property
    def settings(self) -> Settings | None:
        return resource.settings_of(self.raw)

    @cached_property
    def stamp(self) -> Stamp:
        try:
            return msgspec.json.decode(resource.annotation(self.raw, REGISTERED), type=Stamp)
        except msgspec.MsgspecError:
            return Stamp()

    @cached_property
    def kept_terms(self) -> dict[str, list[Json]]:
        """Terms with which a platform, such as AKS, keeps each webhook from its own namespaces."""
        kept: dict[str, list[Json]] = {}
        for webhook in self.webhooks if self.stamp.webhooks else ():
            name = webhook["name"]
            is_a_platforms = self._has_a_platforms_selector(name)
            for term in _terms_of(webhook):
                is_known = term in self.stamp.kept_terms.get(name, ())
                if is_known or (
                    is_a_platforms and term not in self.stamp.own_terms and _only_excludes(term)
                ):
                    kept.setdefault(name, []).append(term)
        return kept

    @property
    def kept_in_words(self) -> list[str]:
        terms = (term for each in self.kept_terms.values() for term in each)
        return sorted({" ".join((e["key"], e["operator"], *e.get("values", ()))) for e in terms})

    @cached_property
    def is_intact(self) -> bool:
        """Whether it is as a replica wrote it, but for the caBundle and the kept terms."""
        bare = []
        for each in self.webhooks:
            kept = self.kept_terms.get(each["name"], ())
            terms = [term for term in _terms_of(each) if term not in kept]
            bare.append(_with(each, terms, ""))
        return short_digest(bare) == self.stamp.webhooks

    def outranks(self, author: Author) -> bool:
        """An order that every replica agrees on: the one that the chart describes, or the newer."""
        installed = Author(
            resource.version_of(self.raw), (self.settings or Settings()).cvk_namespace
        )

        def rank(each: Author) -> tuple[bool, bool, tuple[int, ...], str, str]:
            return (
                each.version == installed.version,
                each.cvk_namespace == installed.cvk_namespace,
                resource.release_of(each.version),
                each.version,
                each.cvk_namespace,
            )

        return bool(self.stamp.webhooks) and rank(self.stamp.author) > rank(author)

    def stamp_for(
        self, webhooks: list[Json], author: Author, inputs: str, is_complete: bool
    ) -> Stamp:
        own: list[Json] = []
        for each in webhooks:
            own += [term for term in _terms_of(each) if term not in own]
        names = {each["name"] for each in webhooks}
        kept = {name: terms for name, terms in self.kept_terms.items() if name in names}
        return Stamp(author, inputs, short_digest(webhooks), is_complete, own, kept)

    def completed(self, webhooks: list[Json], bundle: str) -> list[Json]:
        """With the kept terms and this caBundle."""
        return [
            _with(each, [*_terms_of(each), *self.kept_terms.get(each["name"], ())], bundle)
            for each in webhooks
        ]

    def _has_a_platforms_selector(self, name: str) -> bool:
        """What a person does with kubectl is an edit, which is undone."""
        field = ("fieldsV1", "f:webhooks", f'k:{{"name":"{name}"}}', "f:namespaceSelector")
        return any(
            value_at(each, field) is not None
            and not str(each.get("manager")).startswith(("kubectl", resource.NAME))
            for each in self.raw["metadata"].get("managedFields") or ()
        )


def _only_excludes(term: Json) -> bool:
    """Every namespace has the label of its name, so none would be left without that."""
    lacks_a_label = term["operator"] == "DoesNotExist" and term["key"] != NAMESPACE_LABEL
    return bool(lacks_a_label or term["operator"] == "NotIn")


def _terms_of(webhook: Json) -> list[Json]:
    return list(value_at(webhook, ("namespaceSelector", "matchExpressions")) or ())


def _with(webhook: Json, terms: list[Json], bundle: str) -> Json:
    selector = {**webhook.get("namespaceSelector", {}), "matchExpressions": terms}
    client = {**webhook["clientConfig"], "caBundle": bundle}
    return {
        **webhook,
        "namespaceSelector": {key: value for key, value in selector.items() if value},
        "clientConfig": {key: value for key, value in client.items() if value},
    }
