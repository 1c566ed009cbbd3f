from webhook.core.model.errors import InputError


class LabError(InputError):
    """The lab did not come up, or did not reach a state that was waited for."""


class ProgramsUnavailableError(LabError):
    """The control plane's programs are not here, and cannot be installed."""
