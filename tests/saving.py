"""One YAML text, saved again in the ways that editors, shells and generators save it."""

import json

import yaml


def _dumped(text, **keys):
    return yaml.safe_dump_all(yaml.safe_load_all(text), sort_keys=False, **keys)


def _with_anchors(text):
    """Equal mappings become one object, which the dumper writes as an anchor and its aliases."""

    def shared(value, seen):
        if isinstance(value, list):
            return [shared(each, seen) for each in value]
        if not isinstance(value, dict):
            return value
        value = {key: shared(each, seen) for key, each in value.items()}
        return seen.setdefault(json.dumps(value, default=str), value)

    return yaml.safe_dump_all(shared(each, {}) for each in yaml.safe_load_all(text))


FORMS = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16-crlf": lambda text: text.replace("\n", "\r\n").encode("utf-16"),
    "indent-4": lambda text: _dumped(text, indent=4).encode(),
    "flow": lambda text: _dumped(text, default_flow_style=True).encode(),
    "json": lambda text: "\n---\n".join(
        json.dumps(each, indent=2, default=str) for each in yaml.safe_load_all(text)
    ).encode(),
    "anchors": lambda text: _with_anchors(text).encode(),
    "empty-documents": lambda text: f"---\n# nothing\n---\n{text}\n---\n...\n".encode(),
    "no-last-newline": lambda text: text.rstrip().encode(),
}
