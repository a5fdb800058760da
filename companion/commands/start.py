"""`kernel-review start`: give the learner a copy of the lessons, and open it."""

import hashlib
from pathlib import Path

from companion.commands.lab import open_lab
from companion.commands.set_up import SetUpError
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


def start(folder: Path, copy_only: bool) -> int:
    try:
        news = copy_lessons(folder)
    except OSError as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise SetUpError(
            f"cannot put the lessons in {error.filename or folder}: {reason}",
            "Name a folder that you can write, as in `kernel-review start FOLDER`.",
        ) from None
    print(*news, f"Your lessons are in {folder}", sep="\n", flush=True)
    if not copy_only:
        open_lab(folder, FIRST_LESSON)
    return 0
