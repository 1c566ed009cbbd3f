"""The type of a volume."""

from webhook.core.model.objects import Json

# Volumes whose content is the same on every Node.
PORTABLE_VOLUMES = frozenset({"secret", "configMap", "projected", "downwardAPI"})


def volume_source(volume: Json) -> str:
    # The API server makes a volume with no source an emptyDir.
    found = "emptyDir"
    for key, value in volume.items():
        if key != "name" and value is not None:
            if key not in PORTABLE_VOLUMES:
                return key
            found = key if found == "emptyDir" else found
    return found
