"""Which of CVK's hand-made operations reload a device, and which writes approve a campaign."""

# These are listed, and not the others, so that a value from a newer CVK is judged.
HARMLESS_STRATEGIES = ("NoReboot", "PrepareOnly")
HARMLESS_ACTIONS = ("CancelReboot", "KillProcess", "FilePut", "FileRemove", "ProvisionCertificate")
APPROVALS = ("approval", "activationApproval")
STOPS = ("pause", "cancel")
