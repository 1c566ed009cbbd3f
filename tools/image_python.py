"""Print the path of a Python of the image's version, installing it if need be."""

import re
from pathlib import Path

from webhook.lab.programs import cache_folder, installed

if __name__ == "__main__":
    dockerfile = (Path(__file__).parent.parent / "Dockerfile").read_text()
    [version] = re.findall(r"BASE_IMAGE=python:([0-9.]+)", dockerfile)
    print(installed(cache_folder() / f"python-{version}", [f"python={version}"]) / "bin/python")
