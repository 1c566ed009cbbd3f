"""Listing the objects of a policy's custom kinds, whose CRDs may or may not be there."""

from webhook.cluster.api import Api, ApiError
from webhook.cluster.listing import Listing
from webhook.core.model.paths import value_at
from webhook.core.policy.workload_kinds import WorkloadKinds
from webhook.core.snapshot.stored import CustomObjects


async def list_custom(
    api: Api, kinds: WorkloadKinds, *, keeps_whole: bool = False
) -> CustomObjects:
    found = CustomObjects(keeps_whole)
    for (group, name), (row, *_) in kinds.custom.items():
        try:
            if root := await served_at(api, group, row.plural):
                async for raw, left_out in Listing(api, f"{root}/{row.plural}", {}).objects({}):
                    found.add(kinds.find(group, name, raw) or row, raw, left_out)
        except ApiError as error:
            found.unlisted[f"{row.plural}.{group}"] = str(error)
    return found


async def served_at(api: Api, group: str, plural: str) -> str | None:
    """Discovery gives a group's versions best first, and not each has every resource."""
    for version in value_at(await api.find(f"/apis/{group}"), ("versions",)) or ():
        root = f"/apis/{version['groupVersion']}"
        resources = value_at(await api.find(root), ("resources",)) or ()
        if any(each["name"] == plural for each in resources):
            return root
    return None
