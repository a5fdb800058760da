"""`kernel-review start`: give the learner a copy of the lessons, and open it."""

import contextlib
import hashlib
import re
from pathlib import Path

from companion.bench.report import printable
from companion.commands.lab import open_lab
from companion.commands.set_up import SetUpError
from companion.resources import NOTEBOOKS

FIRST_LESSON = "00-start-here.ipynb"
# The digest of each lesson ever copied to a folder. It tells an upgrade from the learner's edits.
LEDGER = ".delivered"
SOLUTIONS = "solutions"
_SOLUTION_LINK = re.compile(rb"\[([^][]*)\]\(solutions/[^)]*\)")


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


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _without_links(lesson: bytes) -> bytes:
    return _SOLUTION_LINK.sub(rb"\1 (which your instructor has held back)", lesson)


def _take_back_solutions(folder: Path, source: Path, delivered: bytes) -> list[str]:
    """Remove only files that are, byte for byte, as some release delivered them."""
    solutions = folder / SOLUTIONS
    if solutions.is_symlink():
        return [f"Kept {SOLUTIONS}, which is a link to another folder"]
    ours = {_digest(path.read_bytes()) for path in source.glob(f"{SOLUTIONS}/*.ipynb")}
    ours.update(re.findall(rf"(\w+) {SOLUTIONS}/", delivered.decode(errors="replace")))
    checkpoints = solutions / ".ipynb_checkpoints"  # Jupyter copies each notebook that is opened
    news = []
    for place in [solutions] if checkpoints.is_symlink() else [checkpoints, solutions]:
        for path in sorted(place.glob("*.ipynb")):
            name = printable(str(path.relative_to(folder)))
            if path.is_file() and _digest(path.read_bytes()) in ours:
                path.unlink()
                news.append(f"Removed {name}")
            else:
                news.append(f"Kept {name}, which has changed since it was delivered")
        with contextlib.suppress(OSError):  # it is not empty, or not there
            place.rmdir()
    return news


def _swap(path: Path, content: bytes) -> None:
    """In one step, so that a full disk cannot leave half a lesson."""
    draft = path.with_name(f".{path.name}.draft")
    draft.write_bytes(content)
    draft.replace(path)


def copy_lessons(folder: Path, source: Path = NOTEBOOKS, *, solutions: bool = True) -> list[str]:
    """Add missing lessons, put a changed one beside the learner's copy, and list what is new."""
    folder.mkdir(parents=True, exist_ok=True)
    if not solutions and folder.samefile(source):
        raise ValueError(f"{folder} holds the package's own notebooks. Name another folder.")
    ledger = folder / LEDGER
    delivered = ledger.read_bytes() if ledger.exists() else b""
    news = [] if solutions else _take_back_solutions(folder, source, delivered)
    solved = source.glob(f"{SOLUTIONS}/*.ipynb") if solutions else []
    for lesson in sorted([*source.glob("*.ipynb"), *solved]):
        original, name = lesson.read_bytes(), lesson.relative_to(source)
        # Both forms have the original's digest, so that changing the switch is no upgrade.
        digest, target = _digest(original), folder / name
        content, other_form = original, _without_links(original)
        if not solutions:
            content, other_form = other_form, content
        is_new = digest.encode() not in delivered
        target.parent.mkdir(exist_ok=True)
        if _create(target, content):
            news.append(f"Copied {name}")
        elif content != other_form and not target.is_symlink() and _holds(target, other_form):
            _swap(target, content)
            news.append(f"{'Restored' if solutions else 'Took out'} the solution's link in {name}")
        elif is_new and not _holds(target, content):
            beside = target.with_stem(f"{target.stem}.new-{digest[:6]}")
            if _create(beside, content):
                news.append(f"Kept your {name}; the new version is beside it, as {beside.name}")
        if is_new:
            with ledger.open("a", encoding="utf-8") as file:
                print(digest, name.as_posix(), file=file)
    return news


def start(folder: Path, copy_only: bool, no_solutions: bool = False) -> int:
    try:
        news = copy_lessons(folder, solutions=not no_solutions)
    except OSError as error:
        reason = "it is a file" if isinstance(error, FileExistsError) else error.strerror
        raise SetUpError(
            f"cannot put the lessons in {error.filename or folder}: {reason}",
            "Name a folder that you can write, as in `kernel-review start FOLDER`.",
        ) from None
    if no_solutions:
        news.append("No solved notebooks were delivered. The installed package still holds them.")
    print(*news, f"Your lessons are in {folder}", sep="\n", flush=True)
    if not copy_only:
        open_lab(folder, FIRST_LESSON)
    return 0
