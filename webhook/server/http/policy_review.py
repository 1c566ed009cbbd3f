"""The `policy` webhook: a broken policy ConfigMap is refused before it is stored."""

import asyncio
from dataclasses import dataclass

from webhook.adapters.cluster.registration import Registration
from webhook.core.engine.policy_review import Parse, review_policy
from webhook.core.model.decision import Decision
from webhook.core.model.request import Phase, Request


@dataclass(frozen=True)
class PolicyReview:
    namespace: str
    config_map: str
    registration: Registration | None
    parse: Parse

    def concerns(self, request: Request) -> bool:
        return (
            request.kind == "ConfigMap"
            and request.phase is Phase.VALIDATE
            and request.operation in ("CREATE", "UPDATE")
            and (request.namespace, request.object_name) == (self.namespace, self.config_map)
        )

    async def decide(self, request: Request) -> Decision:
        """In a thread: a long policy takes a while to validate, and reviews must not wait."""
        configurations = self.registration.configurations if self.registration else {}
        return await asyncio.to_thread(review_policy, request, self.parse, configurations.values())
