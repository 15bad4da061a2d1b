"""Whether this machine has the memory and the disk for a lab."""

import re
import shutil
from pathlib import Path

from flids_core.errors import FlidsError

MEMORY_BYTES = 2_000_000_000
"""What six edges take, with their trainers and the controller."""
DISK_BYTES = 100_000_000
PROC, CGROUPS = Path("/proc"), Path("/sys/fs/cgroup")


def check_memory() -> int:
    """The bytes that are free, if they are enough. Swap is too slow to count."""
    [kibibytes] = re.findall(r"MemAvailable: *(\d+)", (PROC / "meminfo").read_text())
    free = min([int(kibibytes) * 1024, *_container_limits()])
    if free < MEMORY_BYTES:
        raise FlidsError(
            f"The lab needs {MEMORY_BYTES / 1e9:.1f} GB of memory, and {free // 10**8 / 10} GB are"
            " free. Close other programs, or give this machine or container 3 GB."
        )
    return free


def check_disk(home: Path) -> None:
    """``home`` is the site's folder, which need not be there yet."""
    folder = next(one for one in (home, *home.absolute().parents) if one.exists())
    if (free := shutil.disk_usage(folder).free) < DISK_BYTES:
        raise FlidsError(
            f"The lab needs {DISK_BYTES // 10**6} MB of disk in {folder}, and {free // 10**6} MB"
            " are free. Make room, or set FLIDS_HOME to a folder on another disk."
        )


def _container_limits() -> list[int]:
    """Those of this process's control group, and of each one above it."""
    limits = []
    listing = PROC / "self" / "cgroup"
    for name in re.findall(r"^0::/(.*)", listing.read_text() if listing.exists() else "", re.M):
        for group in (Path(name), *Path(name).parents):
            file = CGROUPS / group / "memory.max"
            if file.exists() and (text := file.read_text().strip()).isdigit():
                limits.append(int(text))
    return limits
