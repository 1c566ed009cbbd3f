"""The OTEL_* variables. As the specification asks, a bad one is reported and then ignored."""

import logging
import math
from collections.abc import Callable, Mapping, MutableMapping

log = logging.getLogger(__name__)

SAMPLERS = ("always_on", "always_off", "traceidratio")
_EXPORTER = "OTEL_TRACES_EXPORTER"

# What is expected, and the test for it.
_Check = tuple[str, Callable[[str], bool]]


def _one_of(*names: str) -> _Check:
    return f"one of {', '.join(names)}", names.__contains__


def _number(kind: type[int | float], least: float, most: float = 2**31 - 1) -> _Check:
    def is_valid(text: str) -> bool:
        try:
            return least <= kind(text) <= most
        except ValueError:
            return False

    noun = "a whole number" if kind is int else "a number"
    return f"{noun} from {least:g} to {math.floor(most)}", is_valid


_CHECKS: dict[str, _Check] = {
    "OTEL_SDK_DISABLED": _one_of("true", "false"),
    "OTEL_TRACES_SAMPLER": _one_of(*SAMPLERS, *(f"parentbased_{each}" for each in SAMPLERS)),
    "OTEL_TRACES_SAMPLER_ARG": _number(float, 0, 1),
    **{
        f"OTEL_BSP_{name}": _number(int, 1)
        for name in ("MAX_QUEUE_SIZE", "MAX_EXPORT_BATCH_SIZE", "SCHEDULE_DELAY", "EXPORT_TIMEOUT")
    },
    **{
        f"OTEL_EXPORTER_OTLP_{signal}{name}": check
        for signal in ("", "TRACES_")
        for name, check in (
            ("PROTOCOL", _one_of("http/protobuf", "grpc")),
            ("COMPRESSION", _one_of("gzip", "deflate", "none")),
            ("TIMEOUT", _number(float, 0)),
        )
    },
}
_LIMIT = _number(int, 0)


def drop_invalid_settings(environment: MutableMapping[str, str]) -> None:
    """The SDK reads the same variables, and raises on some bad values."""
    for name in [each for each in environment if each.startswith("OTEL_")]:
        check = _CHECKS.get(name, _LIMIT if name.endswith("_LIMIT") else None)
        if check is None:
            continue
        expected, is_valid = check
        value = environment.pop(name).strip().lower()
        if is_valid(value):
            environment[name] = value
        elif value:
            log.warning("%s must be %s. Its default applies.", name, expected)


def is_export_wanted(environment: Mapping[str, str]) -> bool:
    """Unlike the SDK's default, nothing is dialled unless a variable asks for it."""
    if environment.get("OTEL_SDK_DISABLED") == "true":
        return False
    exporters = {each.strip().lower() for each in environment.get(_EXPORTER, "").split(",")}
    if exporters - {"", "otlp", "none"}:
        # `console` too: standard output is the audit log.
        log.warning("%s names an exporter other than otlp and none, which is ignored.", _EXPORTER)
    if exporters & {"otlp", "none"}:
        return "otlp" in exporters
    endpoints = ("OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT")
    return any(map(environment.get, endpoints))
