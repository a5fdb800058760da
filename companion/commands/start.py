"""`kernel-review start`: give the learner a copy of the lessons, and open it."""

import hashlib
import importlib.util
import secrets
from pathlib import Path

from companion.resources import NOTEBOOKS

FIRST_LESSON = "00-start-here.ipynb"
# The digest of each lesson ever copied to a folder. It tells an upgrade from the learner's edits.
LEDGER = ".delivered"


def _create(path: Path, content: bytes) -> bool:
    """Write a new file. If anything has that name, even a broken link, leave it and say so."""
    try:
        file = path.open("xb")
    except FileExistsError:
        return False
    try:
        with file:
            file.write(content)
    except BaseException:
        path.unlink()  # half a lesson would pass for the learner's work
        raise
    return True


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.stat().st_size == len(content) and path.read_bytes() == content


def copy_lessons(folder: Path, source: Path = NOTEBOOKS) -> list[str]:
    """Add missing lessons, put a changed one beside the learner's copy, and list what is new."""
    folder.mkdir(parents=True, exist_ok=True)
    ledger = folder / LEDGER
    delivered = ledger.read_bytes() if ledger.exists() else b""
    news = []
    for lesson in sorted([*source.glob("*.ipynb"), *source.glob("solutions/*.ipynb")]):
        content, name = lesson.read_bytes(), lesson.relative_to(source)
        digest, target = hashlib.sha256(content).hexdigest(), folder / name
        is_new = digest.encode() not in delivered
        target.parent.mkdir(exist_ok=True)
        if _create(target, content):
            news.append(f"Copied {name}")
        elif is_new and not _holds(target, content):
            beside = target.with_stem(f"{target.stem}.new-{digest[:6]}")
            if _create(beside, content):
                news.append(f"Kept your {name}; the new version is beside it, as {beside.name}")
        if is_new:
            with ledger.open("a", encoding="utf-8") as file:
                print(digest, name.as_posix(), file=file)
    return news


def _open_lab(folder: Path) -> None:
    from jupyterlab.labapp import LabApp

    # Arguments outrank any Jupyter configuration of the user's that would open the server up.
    server = LabApp.initialize_server(
        [
            f"--ServerApp.root_dir={folder}",
            f"--LabApp.default_url=/lab/tree/{FIRST_LESSON}",
            "--ServerApp.ip=127.0.0.1",
            f"--IdentityProvider.token={secrets.token_hex(24)}",
            "--ServerApp.allow_root=True",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        ]
    )
    server.identity_provider.token_generated = True  # or Jupyter hides it in the link it prints
    server.start()


def start(folder: Path, copy_only: bool) -> int:
    try:
        news = copy_lessons(folder)
    except OSError as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise OSError(f"cannot put the lessons in {error.filename or folder}: {reason}") from None
    print(*news, f"Your lessons are in {folder}", sep="\n", flush=True)
    if copy_only:
        return 0
    if not importlib.util.find_spec("jupyterlab"):
        raise RuntimeError("JupyterLab is not installed; `kernel-review doctor` names the fix")
    _open_lab(folder)
    return 0
