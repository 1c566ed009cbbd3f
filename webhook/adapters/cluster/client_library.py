"""The parts of kubernetes-asyncio that we use: kubeconfig, credentials and the raw call.

Its packages import some 700 generated classes as they load, which takes a second and 50 MB. We use
none of them, so those packages are entered without running their `__init__`.
"""

import sys
from importlib import import_module, util
from types import ModuleType

_ROOT = "kubernetes_asyncio"


def load() -> tuple[ModuleType, ModuleType]:
    """Its `client` and `config`."""
    if _ROOT not in sys.modules:
        try:
            _load_without_models()
        except (ImportError, AttributeError):
            # Another release is laid out otherwise. The ordinary import is slower, and works.
            for name in [each for each in sys.modules if each.partition(".")[0] == _ROOT]:
                del sys.modules[name]
    return import_module(f"{_ROOT}.client"), import_module(f"{_ROOT}.config")


def _load_without_models() -> None:
    for name in (_ROOT, f"{_ROOT}.client", f"{_ROOT}.client.models"):
        spec = util.find_spec(name)
        if spec is None:
            raise ImportError(name)
        sys.modules[name] = util.module_from_spec(spec)
    client = sys.modules[f"{_ROOT}.client"]
    for module, name in (("configuration", "Configuration"), ("api_client", "ApiClient")):
        setattr(client, name, getattr(import_module(f"{_ROOT}.client.{module}"), name))
    import_module(f"{_ROOT}.config")
