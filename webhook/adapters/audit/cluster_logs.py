"""Every replica's log, through the API server."""

from pathlib import Path

from webhook.adapters.audit.keys import PublicKeys, public_keys_in
from webhook.adapters.audit.managed_key import CONFIG_MAP_NAME
from webhook.adapters.cluster.api import Api, ApiError
from webhook.adapters.cluster.listing import list_objects
from webhook.adapters.cluster.named import NAME
from webhook.core.model.errors import InputError
from webhook.core.util.paths import value_at

_LOG_SECONDS = 600


async def download_logs(api: Api, namespace: str, folder: Path) -> tuple[list[Path], list[str]]:
    """The files, and what could not be had. A restarted container's earlier log is among them."""
    pods_path = f"/api/v1/namespaces/{namespace}/pods"
    try:
        listed = await list_objects(
            api, pods_path, {"labelSelector": f"app.kubernetes.io/name={NAME}"}
        )
    except ApiError as error:
        raise InputError(f"Cannot list cvk-guard's Pods: {error}") from None
    pods = [pod for pod in listed if pod["spec"].get("nodeName")]
    if not pods:
        raise InputError(f"No Pod of cvk-guard runs in namespace {namespace}. See --own-namespace.")
    files: list[Path] = []
    errors: list[str] = []
    for pod in pods:
        name = pod["metadata"]["name"]
        statuses = value_at(pod, ("status", "containerStatuses")) or ()
        has_restarted = any(each["name"] == NAME and each.get("restartCount") for each in statuses)
        for previous in ("true", "false") if has_restarted else ("false",):
            query, path = {"container": NAME, "previous": previous}, f"{pods_path}/{name}/log"
            file = folder / f"{name}-{previous}"
            try:
                async with api.open("GET", path, query, deadline=_LOG_SECONDS) as response:
                    with file.open("wb") as copy:
                        async for chunk in response.content.iter_any():
                            copy.write(chunk)
                files.append(file)
            except ApiError as error:
                errors.append(f"The log of Pod {name} cannot be read: {error}")
    return files, errors


async def published_keys(api: Api, namespace: str) -> PublicKeys | None:
    try:
        found = await api.find(f"/api/v1/namespaces/{namespace}/configmaps/{CONFIG_MAP_NAME}")
    except ApiError as error:
        raise InputError(f"Cannot read ConfigMap {CONFIG_MAP_NAME}: {error}") from None
    data = value_at(found, ("data",))
    return public_keys_in("".join(data.values()), CONFIG_MAP_NAME) if data else None
