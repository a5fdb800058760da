"""Deleting the compile caches of versions that nobody runs any more.

Other checkouts, other Pythons and running processes keep their folders side by side, and
NUMBA_CACHE_DIR may hold anything. So only age decides, and only among folders that are ours.
"""

import os
import re
import shutil
import time
from contextlib import suppress
from pathlib import Path

KEPT_DAYS = 30
_FOLDER = re.compile(r"[0-9a-f]{24}")
_ENTRY = re.compile(r"(\w+|<lambda>)-[0-9a-f]{24}|draft-[0-9a-f]{32}")


def _is_abandoned(folder: Path) -> bool:
    cutoff = time.time() - KEPT_DAYS * 24 * 3600
    if not _FOLDER.fullmatch(folder.name) or folder.stat().st_mtime > cutoff:
        return False
    entries = [*folder.iterdir()]
    # A process that cannot mark the folder as used still leaves a time on each entry that it reads.
    return bool(entries) and all(
        _ENTRY.fullmatch(entry.name) and entry.is_file() and entry.stat().st_atime < cutoff
        for entry in entries
    )


def keep_and_prune(own: Path) -> None:
    """Mark `own` as used, and delete abandoned folders beside it. A loss costs only a compile."""
    with suppress(OSError):
        os.utime(own)
    with suppress(OSError):
        for folder in own.parent.iterdir():
            with suppress(OSError):
                if folder != own and _is_abandoned(folder):
                    shutil.rmtree(folder)  # which refuses a link
