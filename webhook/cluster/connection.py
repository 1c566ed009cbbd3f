"""Connecting to the cluster that kubectl would use, as the same user."""

import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import urlsplit
from urllib.request import getproxies, proxy_bypass

from webhook import __version__
from webhook.cluster.api import Api
from webhook.cluster.identity import Identity, impersonation_headers
from webhook.cluster.kubeconfig import Context, KubeconfigError, current_context
from webhook.core.model.errors import InputError
from webhook.core.model.objects import Json
from webhook.core.model.text import shown

_LOOPBACK = ("localhost", "127.0.0.1", "::1")


class NoClusterError(InputError):
    """Nothing says where a cluster is."""


@asynccontextmanager
async def connect(kubeconfig: str | None, context_name: str | None = None) -> AsyncIterator[Api]:
    """Look where kubectl does: the flag, KUBECONFIG, ~/.kube/config, then the Pod's account."""
    files, namespace = _files(kubeconfig), "default"
    if context_name and not files:
        raise InputError("--context needs a kubeconfig, and there is none.")
    # Here, so that only a command that talks to a cluster pays for its 700 generated classes.
    from kubernetes_asyncio import client, config

    configuration, identity, headers = client.Configuration(), None, {}
    try:
        if files:
            context = current_context(files, context_name)
            namespace = context.namespace
            headers = impersonation_headers(context.user)
            identity = await _configure(configuration, context)
        else:
            config.load_incluster_config(configuration)
        # Python 3.13 wants key identifiers and a key usage of a CA, which older clusters lack and
        # kubectl does not ask for. The chain and the name are verified all the same.
        configuration.disable_strict_ssl_verification = True
        api_client = client.ApiClient(configuration)
    except Exception as error:
        # Any other error might quote a credential.
        known = isinstance(error, KubeconfigError | config.ConfigException | OSError)
        reason = shown(str(error)) if known else "it is not a kubeconfig"
        source = os.pathsep.join(files) or "The ServiceAccount"
        raise InputError(f"{source} cannot be used: {reason}") from None
    api_client.user_agent = f"cvk-guard/{__version__}"
    for name, value in headers.items():
        api_client.set_default_header(name, value)
    async with api_client:
        on_401 = identity.was_refused if identity else lambda: None
        yield Api(api_client, config.ConfigException, on_401, namespace)


def _files(flag: str | None) -> list[str]:
    given = flag or os.environ.get("KUBECONFIG")
    listed = (given or os.path.expanduser("~/.kube/config")).split(os.pathsep)
    files = [flag] if flag and os.path.exists(flag) else list(filter(os.path.exists, listed))
    if given and not files:
        raise InputError(f"{given}: there is no such kubeconfig.")
    if not files and "KUBERNETES_SERVICE_HOST" not in os.environ:
        raise NoClusterError(
            "No cluster is configured: there is no kubeconfig, and this is no Pod."
        )
    return files


async def _configure(configuration: Any, context: Context) -> Identity:
    from kubernetes_asyncio import config

    cluster = context.cluster
    if not str(cluster.get("server")).startswith(("https://", "http://")):
        raise KubeconfigError("server must start with https://")
    proxy, identity = _proxy_of(cluster), Identity(context)
    only = {
        "current-context": "",
        "contexts": [{"name": "", "context": {"cluster": "only", "user": "only"}}],
        "clusters": [{"name": "only", "cluster": cluster}],
        "users": [{"name": "only", "user": await identity.for_the_client()}],
    }
    loader = await config.load_kube_config_from_dict(only, "", configuration)

    async def refresh(_: Any) -> None:
        if "auth-provider" in context.user:
            await loader.load_and_set(configuration)
        elif token := await identity.token():
            configuration.api_key["BearerToken"] = f"Bearer {token}"

    configuration.refresh_api_key_hook = refresh
    # With the environment trusted, a login in ~/.netrc would replace the kubeconfig's.
    configuration.trust_env, configuration.proxy = False, proxy
    return identity


def _proxy_of(cluster: Json) -> str | None:
    server, key, proxy = urlsplit(cluster["server"]), "proxy-url", cluster.get("proxy-url")
    if not (proxy or server.hostname in _LOOPBACK or proxy_bypass(server.netloc)):
        key, proxy = f"{server.scheme.upper()}_PROXY", getproxies().get(server.scheme)
    if not proxy:
        return None
    scheme, is_given, _ = str(proxy).partition("://")
    if is_given and scheme not in ("http", "https"):
        raise KubeconfigError(f"{key} is a {shown(scheme)} proxy, and only HTTP ones are supported")
    return str(proxy) if is_given else f"http://{proxy}"
