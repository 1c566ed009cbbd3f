"""Installs from conda-forge where there is no conda. Its arguments: a prefix, then packages."""

import asyncio
import os
import sys

import rattler


async def install(prefix: str, *packages: str) -> None:
    machine = rattler.VirtualPackage.detect()
    records = await rattler.solve(["conda-forge"], packages, virtual_packages=machine)
    await rattler.install(records, prefix, show_progress=False)


if __name__ == "__main__":
    asyncio.run(install(*sys.argv[1:]))
    # rattler's threads can crash an interpreter that is shutting down.
    os._exit(0)
