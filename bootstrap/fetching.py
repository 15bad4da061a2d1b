"""Installs a Python from conda-forge. The arguments are its folder, and one for the downloads."""

import asyncio
import sys
from pathlib import Path

from rattler import Gateway, VirtualPackage, install, solve

PYTHON = "python 3.12.*"


async def fetch_python(folder: Path, cache: Path) -> None:
    packages = await solve(
        ["conda-forge"], [PYTHON], Gateway(cache), virtual_packages=VirtualPackage.detect()
    )
    await install(packages, folder, cache, show_progress=False)


if __name__ == "__main__":
    try:
        asyncio.run(fetch_python(*map(Path, sys.argv[1:])))
    except Exception as error:  # Rattler's errors have no other base in common.
        sys.exit(f"conda-forge: {error}")
