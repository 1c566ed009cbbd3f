"""A bound on work that needs no clock, so that a verdict is the same on every machine."""

import math

from webhook.core.model.errors import MissingStateError


class OutOfStepsError(MissingStateError):
    pass


class StepLimit:
    """A step is about half a microsecond."""

    def __init__(self, steps: float = math.inf, command: str | None = "explain") -> None:
        self._hint = (
            f"; an administrator's `cvk-guard {command}` has no such limit" if command else ""
        )
        self._limit = steps
        self.spent = 0
        # What other namespaces' objects have cost. It takes time too, but stops no question.
        self.spent_on_others = 0

    def spend(self, steps: int) -> None:
        self.spent += steps
        if self.spent > self._limit:
            raise OutOfStepsError(f"it takes more than {self._limit} steps{self._hint}")
