"""Plain data as YAML that kubectl reads back the same."""

import re
from typing import Any

import yaml


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True

    def increase_indent(self, flow: bool = False, indentless: bool = False) -> None:
        super().increase_indent(flow, False)


def _represent_text(dumper: yaml.SafeDumper, text: str) -> yaml.ScalarNode:
    # kubectl types more plain scalars than PyYAML does, such as `y` and `1e3`.
    is_plain = re.fullmatch(r"[A-Za-z][\w./-]+", text) and dumper.resolve(
        yaml.ScalarNode, text, (True, False)
    ).endswith(":str")  # type: ignore[no-untyped-call]
    return dumper.represent_scalar("tag:yaml.org,2002:str", text, None if is_plain else '"')


_Dumper.add_representer(str, _represent_text)


def dump(value: Any, indent: int = 2) -> str:
    return yaml.dump(value, Dumper=_Dumper, sort_keys=False, indent=indent, allow_unicode=True)
