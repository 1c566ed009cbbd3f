"""The type of a volume."""

from webhook.model.objects import Json

# Volumes whose content is the same on every Node.
PORTABLE_VOLUMES = frozenset({"secret", "configMap", "projected", "downwardAPI"})


def volume_source(volume: Json) -> str:
    sources = [key for key, value in volume.items() if key != "name" and value is not None]
    blocking = [source for source in sources if source not in PORTABLE_VOLUMES]
    # The API server makes a volume with no source an emptyDir.
    return (blocking or sources or ["emptyDir"])[0]
