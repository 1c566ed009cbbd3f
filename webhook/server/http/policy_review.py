"""The `policy` webhook: a broken policy ConfigMap is refused before it is stored."""

import asyncio
from dataclasses import dataclass

from webhook.cluster.registration import Registration
from webhook.core.engine.admit.policy_review import policy_text, review_policy
from webhook.core.model.decision import Decision, RequestType
from webhook.core.model.request import Phase, Request
from webhook.server.jobs.policy_source import LivePolicy


@dataclass(frozen=True)
class PolicyReview:
    config_map: str
    registration: Registration | None
    live: LivePolicy

    def concerns(self, request: Request) -> bool:
        return (
            request.kind == "ConfigMap"
            and request.phase is Phase.VALIDATE
            and request.operation in ("CREATE", "UPDATE")
            and (request.namespace, request.object_name)
            == (self.live.own_namespace, self.config_map)
        )

    async def decide(self, request: Request) -> Decision:
        """In a thread: a long policy takes a while to validate, and reviews must not wait."""
        configurations = self.registration.configurations if self.registration else {}
        decision = await asyncio.to_thread(
            review_policy, request, self.live.parse, configurations.values()
        )
        if decision.allowed and decision.scope is RequestType.POLICY and not request.dry_run:
            self.live.expect(policy_text(request.object, self.config_map), request.user)
        return decision
