"""A policy from its text, with every problem placed on its line."""

import logging
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from webhook.core.model.errors import InputError, UnknownNamesError
from webhook.core.model.objects import Json
from webhook.core.model.paths import format_path, value_at
from webhook.core.model.text import quoted
from webhook.core.policy.compiled import Policy
from webhook.core.policy.document import DEFAULT_OWN_NAMESPACE
from webhook.core.policy.manager import with_cvk_in
from webhook.core.policy.resource import FILE, POLICY_KEY, annotation
from webhook.manifests.documents import Document, parse_documents
from webhook.manifests.source import read_text

if TYPE_CHECKING:
    from webhook.core.policy.problems import Problem

log = logging.getLogger(__name__)


def load_policy(
    path: str | None, own_namespace: str = DEFAULT_OWN_NAMESPACE, cvk_namespace: str | None = None
) -> Policy:
    """The policy in the file, or the default one when no file is named."""
    if path is None:
        return with_cvk_in(cvk_namespace, Policy(own_namespace=own_namespace))
    policy, warnings = parse_policy(read_text(path), path, own_namespace, cvk_namespace)
    for warning in warnings:
        log.warning(warning)
    return policy


def parse_policy(
    text: str, name: str, own_namespace: str, cvk_namespace: str | None = None
) -> tuple[Policy, list[str]]:
    """The policy and its warnings. Raises InputError with one line for each error."""
    # jsonschema is slow to import, and `check` with the default policy never needs it.
    from webhook.core.policy.validation import read_spec

    # A file cut short by a failed write must not mean "the defaults".
    document = only_document(text, name, "`spec: {}` for the default policy")
    spec, problems = read_spec(document.value, datetime.now(UTC).date(), cvk_namespace)
    lines = placed(document, problems, name, "The policy")
    if spec is not None and not document.duplicates:
        return with_cvk_in(cvk_namespace, Policy(spec, own_namespace)), lines
    only_names = not document.duplicates and all(each.is_unknown_name for each in problems)
    raise (UnknownNamesError if only_names else InputError)("\n".join(lines))


def parse_stored(
    raw: Json | None, own_namespace: str, cvk_namespace: str | None = None
) -> tuple[Policy, list[str]]:
    """From a Policy or a ConfigMap. Raises InputError only: a crash would hit every replica."""
    try:
        if raw is None:
            raise InputError("It does not exist.")
        if "data" in raw or raw.get("kind") == "ConfigMap":
            return parse_policy(_text_in(raw), POLICY_KEY, own_namespace, cvk_namespace)
        return _parse_resource(raw, own_namespace, cvk_namespace)
    except InputError:
        raise
    except Exception as error:
        log.exception("Reading the policy crashed.")
        raise InputError(f"cvk-guard failed to read it ({type(error).__name__}).") from None


def spec_in(config_map: Json) -> Json:
    """As it was written, from a ConfigMap that `parse_stored` accepts."""
    return only_document(_text_in(config_map), POLICY_KEY, "a policy").value.get("spec") or {}


def _text_in(config_map: Json) -> str:
    text = value_at(config_map, ("data", POLICY_KEY))
    if not isinstance(text, str):
        raise InputError(f"The ConfigMap has no key {POLICY_KEY}.")
    return text


def _parse_resource(
    raw: Json, own_namespace: str, cvk_namespace: str | None
) -> tuple[Policy, list[str]]:
    from webhook.core.policy.validation import read_spec

    if text := annotation(raw, FILE):
        file = only_document(text, "policy.file", "`spec: {}` for the default policy")
        if file.duplicates:
            raise InputError("\n".join(placed(file, [], "policy.file", "")))
    today = datetime.now(UTC).date()
    spec, problems = read_spec({"spec": raw.get("spec") or {}}, today, cvk_namespace)
    lines = [f"{format_path(each.steps)} {each.text}" for each in problems]
    if spec is None:
        only_names = all(each.is_unknown_name for each in problems)
        raise (UnknownNamesError if only_names else InputError)("\n".join(lines))
    return with_cvk_in(cvk_namespace, Policy(spec, own_namespace)), lines


def placed(document: Document, problems: "list[Problem]", name: str, whole: str) -> list[str]:
    """Each problem and each repeated key, as a sentence behind its file and line."""
    found = [(line, f"the key {quoted(key)} is given twice.") for key, line in document.duplicates]
    found += [
        (
            document.line_of(each.steps) + each.line_within,
            f"{format_path(each.steps) or whole} {each.text}",
        )
        for each in problems
    ]
    return [f"{name}:{line}: {sentence}" for line, sentence in sorted(found)]


def only_document(text: str, name: str, least: str) -> Document:
    documents = parse_documents(text, name)
    if not documents:
        raise InputError(f"{name}:1: is empty. Write at least {least}.")
    if len(documents) > 1:
        raise InputError(f"{name}:{documents[1].line}: this file may hold one document only.")
    return documents[0]
