"""A policy from its text, with every problem placed on its line."""

import logging

from webhook.manifest.documents import Document, parse_documents
from webhook.manifest.source import read_text
from webhook.model.errors import InputError
from webhook.model.paths import format_path
from webhook.model.text import quoted
from webhook.policy.compiled import Policy
from webhook.policy.document import DEFAULT_OWN_NAMESPACE

log = logging.getLogger(__name__)


class UnknownNamesError(InputError):
    """The policy's only faults are keys and values that this release does not know."""


def load_policy(path: str | None, own_namespace: str = DEFAULT_OWN_NAMESPACE) -> Policy:
    """The policy in the file, or the default one when no file is named."""
    if path is None:
        return Policy(own_namespace=own_namespace)
    policy, warnings = parse_policy(read_text(path), path, own_namespace)
    for warning in warnings:
        log.warning(warning)
    return policy


def parse_policy(text: str, name: str, own_namespace: str) -> tuple[Policy, list[str]]:
    """The policy and its warnings. Raises InputError with one line for each error."""
    # jsonschema is slow to import, and `check` with the default policy never needs it.
    from webhook.policy.validation import read_spec

    document = _only_document(text, name)
    spec, problems = read_spec(document.value)
    placed = [(line, f"the key {quoted(key)} is given twice.") for key, line in document.duplicates]
    placed += [
        (document.line_of(each.steps), f"{format_path(each.steps) or 'The policy'} {each.text}")
        for each in problems
    ]
    lines = [f"{name}:{line}: {sentence}" for line, sentence in sorted(placed)]
    if spec is not None and not document.duplicates:
        return Policy(spec, own_namespace), lines
    only_names = not document.duplicates and all(each.is_unknown_name for each in problems)
    raise (UnknownNamesError if only_names else InputError)("\n".join(lines))


def _only_document(text: str, name: str) -> Document:
    documents = parse_documents(text, name)
    if not documents:
        # A file cut short by a failed write must not mean "the defaults".
        raise InputError(f"{name}:1: is empty. For the default policy, write `spec: {{}}`.")
    if len(documents) > 1:
        raise InputError(f"{name}:{documents[1].line}: a policy file holds one document only.")
    return documents[0]
