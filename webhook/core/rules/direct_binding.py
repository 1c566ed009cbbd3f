"""A Binding to a device from anyone but a scheduler."""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Meta

from webhook.core.model.findings import Action, Violation
from webhook.core.model.text import quoted
from webhook.core.rules.base import FenceCase, Rule, Settings


class BindingSettings(Settings, frozen=True):
    scheduler_users: Annotated[
        tuple[str, ...],
        Meta(min_length=1, description="The exact names of the users that schedulers run as."),
    ] = ("system:kube-scheduler",)


def check(case: FenceCase, settings: BindingSettings) -> Iterator[Violation]:
    if case.binder is None or case.binder in settings.scheduler_users or not case.device():
        return
    yield Violation(
        path=case.path,
        problem=f"{quoted(case.node_name)} is a device, and {quoted(case.binder)} is no scheduler.",
        fix="let the scheduler place the Pod. If this user is one, add it to the policy's "
        "rules.direct-binding.schedulerUsers.",
        value=case.node_name,
    )


RULE = Rule(
    id="direct-binding",
    finds="a Binding to a device by anyone but the configured scheduler users",
    why="A Binding skips every check that the scheduler makes, as nodeName does.",
    default=Action.DENY,
    settings=BindingSettings,
    case=FenceCase,
    check=check,
)
