"""A policy's own rules: CEL expressions that are true for a workload that passes."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache, partial
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from webhook.core.model.findings import Action, Violation
from webhook.core.model.objects import Json, Record
from webhook.core.model.paths import format_path, parse_path, value_at
from webhook.core.model.text import printable, shown
from webhook.core.rules.base import Rule, Settings, WorkloadCase
from webhook.core.rules.custom_cost import is_too_costly

# With a prefix, no later built-in rule can take a policy's id.
ID_PATTERN = r"^custom-[a-z0-9][a-z0-9-]{0,55}$"
MOST_RULES = 100
# The library also stops an evaluation at 10,000 loop iterations in all.
MAX_OBJECT_BYTES = 256 * 1024

_TOO_LARGE = f"the object is larger than {MAX_OBJECT_BYTES >> 10} KiB"
_TOO_COSTLY = "its loop reads other values again for each item, and those lists are too long"
_SURELY_CHEAP_BYTES = 4096

_VARIABLES = ("object", "oldObject", "request", "podSpec")
_COMPILE_ERROR = re.compile(r"<input>:(\d+):(\d+): (.*)")
_WORD = re.compile(r"\w+")


class CustomRuleSpec(Record, frozen=True):
    id: Annotated[
        str,
        Meta(
            extra_json_schema={
                "pattern": ID_PATTERN,
                "x-expects": "must be custom- and then a-z, 0-9 and -",
            }
        ),
    ]
    expression: Annotated[
        str, Meta(min_length=1, max_length=4096, description="CEL that is true when all is well.")
    ]
    message: Annotated[str, Meta(min_length=1, max_length=500, description="What is wrong.")]
    fix: Annotated[str, Meta(max_length=500, description="How to fix it.")] = ""
    action: Action = Action.DENY
    path: Annotated[
        str,
        Meta(
            description="The offending field, such as podSpec.priorityClassName. An update may "
            "keep its value, and not change it. With no field, an old failure only warns.",
            extra_json_schema={
                "pattern": r"^(podSpec|object)(\.[\w.\[\]-]+)?$",
                "x-expects": "must start with podSpec or object",
            },
        ),
    ] = "podSpec"


class ExpressionError(ValueError):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(problem)
        # Within the expression, from 1.
        self.line = line


def rule_of(spec: CustomRuleSpec) -> Rule[WorkloadCase, Settings]:
    return Rule(
        id=spec.id,
        finds=f"what the policy calls: {printable(spec.message).removesuffix('.')}",
        why=f"It passes when this is true: {printable(' '.join(spec.expression.split()))}",
        default=spec.action,
        settings=Settings,
        case=WorkloadCase,
        check=partial(_check, spec, compiled(spec.expression)),
    )


@lru_cache(maxsize=2 * MOST_RULES)
def compiled(expression: str) -> Any:
    try:
        program = _environment().compile(expression)
    except RuntimeError as error:
        if found := _COMPILE_ERROR.search(str(error)):
            problem = found[3].replace(" (in container '')", "")
            raise ExpressionError(
                int(found[1]), f"{shown(problem)}, at column {found[2]}"
            ) from None
        raise ExpressionError(1, shown(str(error).partition(": ")[2].partition(" [")[0])) from None
    if (result := program.return_type().name()) not in ("BOOL", "DYN"):
        raise ExpressionError(1, f"it gives {result.lower()}, and not true or false")
    return program


@cache
def _environment() -> Any:
    from cel_expr_python import cel
    from cel_expr_python.ext import ext_optional, ext_strings

    return cel.NewEnv(
        variables=dict.fromkeys(_VARIABLES, cel.Type.DYN),
        extensions=[ext_strings.ExtStrings(), ext_optional.ExtOptional()],
    )


def _check(
    spec: CustomRuleSpec, program: Any, case: WorkloadCase, _: Settings
) -> Iterator[Violation]:
    workload, request = case.workload, case.request
    words = set(_WORD.findall(spec.expression))
    # A comparison with the old object can depend on any field.
    case.require_whole(request.left_out if "oldObject" in words else words)
    root, *steps = parse_path(spec.path)
    where = (*workload.kind.template, "spec", *steps) if root == "podSpec" else tuple(steps)
    result = _evaluate(program, spec.expression, _variables(case), words)
    if result is True:
        return
    problem, fix = printable(spec.message.strip()), printable(spec.fix.strip())
    if result is not False:
        problem = f"The rule could not be evaluated: {result}. It is meant to find this: {problem}"
        fix = "ask your platform team to fix the rule's expression."
    offending = value_at(workload.raw, where) if steps else None
    if isinstance(offending, dict | list) and request.operation == "UPDATE":
        # Whether it is the same as the old one can depend on anything inside it.
        case.require_whole(request.left_out)
    yield Violation(
        path=format_path(where),
        problem=problem,
        fix=fix or "ask your platform team.",
        value=(result, msgspec.json.encode(offending, order="sorted")),
        stands_alone=True,
    )


def _variables(case: WorkloadCase) -> Json:
    """For the update rule, the old object is judged too: as a create, with no object before it."""
    workload, request = case.workload, case.request
    is_update = request.operation == "UPDATE" and workload.raw is not request.old_object
    return {
        "object": workload.raw,
        "oldObject": request.old_object if is_update else None,
        "podSpec": value_at(workload.raw, (*workload.kind.template, "spec")) or {},
        "request": {
            "operation": "UPDATE" if is_update else "CREATE",
            "namespace": request.namespace,
            "name": request.object_name,
            "kind": {"group": workload.kind.group, "kind": workload.kind.name},
            "userInfo": {"username": request.user.username, "groups": list(request.user.groups)},
        },
    }


def _evaluate(program: Any, expression: str, variables: Json, words: set[str]) -> bool | str:
    """The verdict, or why there is none."""
    used = {name: value for name, value in variables.items() if name in words}
    size = max((len(msgspec.json.encode(each)) for each in used.values()), default=0)
    if size > MAX_OBJECT_BYTES:
        return _TOO_LARGE
    if size > _SURELY_CHEAP_BYTES and is_too_costly(expression, words, used):
        return _TOO_COSTLY
    try:
        result = program.eval(data=used)
    except RuntimeError as error:
        return "it loops more than 10,000 times" if "budget" in str(error) else "it failed"
    if result.type().name() == "BOOL":
        return bool(result.value())
    if result.type().name() != "ERROR":
        return "it gave neither true nor false"
    # An error can quote the object's values, so only what the expression itself names is reported.
    missing = re.search(r'Key not found in map : "(\w+)"', result.value())
    if missing and missing[1] in words:
        return f"the field {missing[1]} is absent, which has() or .? would allow for"
    return (
        "a key is absent" if "NOT_FOUND" in result.value() else "a value has the wrong type or form"
    )
