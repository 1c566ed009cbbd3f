"""A policy from its text, with every problem placed on its line."""

import logging
from datetime import UTC, datetime
from typing import TYPE_CHECKING

from webhook.core.model.errors import InputError, UnknownNamesError
from webhook.core.model.paths import format_path
from webhook.core.model.text import quoted
from webhook.core.policy.compiled import Policy
from webhook.core.policy.document import DEFAULT_OWN_NAMESPACE
from webhook.core.policy.manager import with_cvk_in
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


def parse_unfailing(
    text: str, name: str, own_namespace: str, cvk_namespace: str | None = None
) -> tuple[Policy, list[str]]:
    """Raises InputError only. Every replica reads the same text, so a crash would hit them all."""
    try:
        return parse_policy(text, name, own_namespace, cvk_namespace)
    except InputError:
        raise
    except Exception as error:
        log.exception("Reading %s crashed.", name)
        raise InputError(f"{name}: cvk-guard failed to read it ({type(error).__name__}).") from None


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
