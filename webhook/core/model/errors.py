"""Errors that a user can fix. The command line prints them with no traceback."""


class InputError(Exception):
    """A file, flag or environment is not usable. The message names the cause."""


class FileError(InputError):
    def __init__(self, file: str, line: int | None, problem: str) -> None:
        super().__init__(f"{file}: {problem}" if line is None else f"{file}:{line}: {problem}")
        self.file = file
        self.line = line
        self.problem = problem


class UnknownNamesError(InputError):
    """A policy's only faults are keys and values that this release does not know."""


class NotRecordedError(Exception):
    """A replay asks what its record does not say, so that no answer would be true."""


class MissingStateError(Exception):
    """A rule needs cluster state that we lack. The message says which, and why."""


class FieldError(Exception):
    """A field that we judge has the wrong type."""

    def __init__(self, path: str, problem: str) -> None:
        super().__init__(f"{path} {problem}")
        self.path = path
        self.problem = problem
