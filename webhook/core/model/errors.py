"""Errors that a user can mend. The command line prints them with no traceback."""


class InputError(Exception):
    """A file, flag or environment is not usable. The message names the cause."""


class MissingStateError(Exception):
    """A rule needs cluster state that we lack. The message says which, and why."""


class FieldError(Exception):
    """A field that we judge has the wrong type."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"{path} {problem}")
        self.path = path
        self.problem = problem
