"""Where the shipped manifests are: inside an installed package, or in the checkout."""

from pathlib import Path

_PACKAGED = Path(__file__).parent / "manifests"
_MANIFESTS = _PACKAGED if _PACKAGED.is_dir() else Path(__file__).parents[2] / "manifests"

INSTALL = _MANIFESTS / "install.yaml"
CHART = _MANIFESTS / "chart"
EXAMPLES = _MANIFESTS / "examples"
