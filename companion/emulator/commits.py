"""One commit of someone's checkout. Its files are copied out, so the checkout never changes."""

import contextlib
import difflib
import os
import re
import shutil
import subprocess
import tarfile
import tempfile
from functools import cache
from pathlib import Path
from typing import Any

from companion.emulator.errors import CompileError, Refusal
from companion.emulator.loading import SUFFIXES, as_list, load

_NEEDS_NVCC = re.compile(r"#\s*include|<<<")
_MISSING_HEADER = re.compile(r"fatal error: (\S+): No such file|Cannot open include file: '(.+?)'")
_MOST_SUGGESTED = 5


class CheckoutError(Refusal):
    """A folder, a commit or a file is not where it was said to be."""


def _git(checkout: Path, *arguments: str) -> str:
    if not (git := shutil.which("git")):
        raise CheckoutError(
            "git is not installed, or not on the PATH. Install it, or put the two versions in two "
            "folders, and give their parent as the checkout and their names as the commits"
        )
    command = [git, "-C", str(checkout), *arguments]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True)
    if done.returncode and done.stderr:
        raise CheckoutError(f"git says: {done.stderr.decode(errors='replace').strip():.1000}")
    return done.stdout.decode(errors="replace").strip()


def _is_repository(folder: Path) -> bool:
    is_bare = (folder / "HEAD").is_file() and (folder / "objects").is_dir()
    return is_bare or (folder / ".git").exists()


def _hash_of(checkout: Path, name: str) -> str:
    found = _git(checkout, "rev-parse", "-q", "--verify", "--end-of-options", f"{name}^{{commit}}")
    if re.fullmatch(r"[0-9a-f]+", found):
        return found
    advice = "Give one hash, branch or tag. A new commit needs `git fetch` first"
    if number := re.fullmatch(r"(?:#|.*/pull/)?(\d{1,6})(?:/.*)?", name):
        advice = (
            f"For pull request {number[1]}, run `git fetch origin pull/{number[1]}/head:"
            f"pr-{number[1]}` there, and give 'pr-{number[1]}'"
        )
    elif _git(checkout, "rev-parse", "--is-shallow-repository") == "true":
        advice = "It is a shallow clone, and `git fetch --unshallow` brings the older commits"
    raise CheckoutError(f"{checkout} has no commit {name!r:.200}. {advice}")


def _unpack(archive: tarfile.TarFile, folder: Path) -> None:
    """A link becomes a copy, so nothing can lead out of the folder. One to no file is dropped."""
    for member in archive:
        path = (folder / member.name).resolve()
        with contextlib.suppress(KeyError, RecursionError):
            if path.is_relative_to(folder) and (content := archive.extractfile(member)):
                path.parent.mkdir(parents=True, exist_ok=True)
                path.write_bytes(content.read())


@cache
def _copied_out(checkout: Path, commit: str) -> tempfile.TemporaryDirectory:
    """The cache keeps the folder until Python exits, since a run reads its source to show it."""
    folder = tempfile.TemporaryDirectory(prefix=f"{commit[:8]}-")
    with tempfile.TemporaryDirectory() as scratch:
        _git(checkout, "archive", "--format=tar", f"--output={scratch}/files.tar", commit)
        with tarfile.open(f"{scratch}/files.tar") as archive:
            _unpack(archive, Path(folder.name).resolve())
    return folder


def _typed(what: str, value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not (text := os.fspath(value).strip()):
        raise CheckoutError(f"{what} is {value!r:.80}; it must be a name, in quotes")
    return text


class Commit:
    """`name` is anything that git takes for a commit, such as `"master"` or `"5f0b0e89^"`.

    In a folder that is not a git repository, it is the name of a folder inside that one.
    """

    def __init__(self, checkout: str | os.PathLike, name: str) -> None:
        self.checkout = Path(_typed("the checkout", checkout)).expanduser().resolve()
        self.name = self.title = _typed("the commit", name)
        if not self.checkout.is_dir():
            raise CheckoutError(
                f"there is no folder {self.checkout}. The checkout is a folder on this machine, "
                "such as `git clone` makes"
            )
        if _is_repository(self.checkout):
            commit = _hash_of(self.checkout, self.name)
            self.title = _git(self.checkout, "rev-list", "-1", "--oneline", commit, "--")
            self.name = commit[:8]
            self.folder = Path(_copied_out(self.checkout, commit).name).resolve()
        elif (self.checkout / self.name).is_dir():
            self.folder = (self.checkout / self.name).resolve()
        else:
            top = next(filter(_is_repository, self.checkout.parents), None)
            raise CheckoutError(
                f"{self.checkout} is not the top of a git checkout, and has no folder "
                f"{self.name!r:.200}" + (f". It is inside the checkout {top}" if top else "")
            )

    def __repr__(self) -> str:
        return f"<commit {self.title}>"

    def _inside(self, given: str) -> Path:
        """It may be typed from the checkout's top or in full, and with either kind of slash."""
        path = Path(given.replace("\\", "/")).expanduser()
        if path.is_absolute() and path.resolve().is_relative_to(self.checkout):
            path = path.resolve().relative_to(self.checkout)
        return self.folder / path

    def files(self) -> list[str]:
        """Each from the checkout's top."""
        files = filter(Path.is_file, self.folder.rglob("*"))
        return sorted(path.relative_to(self.folder).as_posix() for path in files)

    def path(self, file: str | os.PathLike) -> Path:
        """Of the copy."""
        path = self._inside(file := _typed("the file", file))
        if not path.resolve().is_relative_to(self.folder):
            raise CheckoutError(f"{file} is outside the checkout {self.checkout}")
        if path.is_file():
            return path
        files = self.files()
        near = [x for x in files if Path(x).name == path.name][:_MOST_SUGGESTED]
        near = near or difflib.get_close_matches(file, files, n=1)
        advice = f"Did you mean {' or '.join(near)}?" if near else "Give it from the checkout's top"
        raise CheckoutError(f"{self.name} has no file {file}. {advice}")

    def read(self, file: str | os.PathLike) -> str:
        return self.path(file).read_text("utf-8-sig", "replace")

    def _include_folder(self, given: str) -> Path:
        """A submodule or a generated folder is in no commit, so it is taken as it is now."""
        if (inside := self._inside(given)).is_dir():
            return inside
        if (as_it_is := self.checkout / given).is_dir():
            return as_it_is
        folders = {Path(file).parent.as_posix() for file in self.files()}
        near = sorted((x for x in folders if Path(x).name == inside.name), key=len)
        advice = f". Did you mean {near[0]}?" if near else ""
        raise CheckoutError(f"include has {given}, which is not a folder of {self.name}{advice}")

    def _explained(self, error: CompileError) -> CompileError:
        message = str(error)
        for folder in {f"{self.folder}{os.sep}", f"{self.folder.as_posix()}/"}:
            message = message.replace(folder, "")
        if missing := _MISSING_HEADER.search(message):
            header = f"/{missing[1] or missing[2]}"
            files = [f"/{x}" for x in self.files() if f"/{x}".endswith(header)]
            folders = [repr(x.removesuffix(header)[1:] or ".") for x in files[:_MOST_SUGGESTED]]
            advice = " or ".join(folders) or "the folder that has it, which is not in this commit,"
            message += f"\nAdd {advice} to `include`."
        return CompileError(f"at {self.name}, {message}")

    def load(
        self, file: str | os.PathLike, name: str | None = None, *, include: Any = (),
        options: Any = (), stand_ins: Any = None,
    ) -> Any:  # fmt: skip
        """As `load` does, with `file` and `include` counted from the checkout's top."""
        path = self.path(file)
        if path.suffix.lower() not in SUFFIXES:
            raise CheckoutError(f"{path.name} is not a kernel's file: {', '.join(SUFFIXES)}")
        folders = [self._include_folder(x) for x in as_list("include", include)]
        try:
            if path.suffix == ".cu" and not options and not _NEEDS_NVCC.search(self.read(file)):
                return load(self.read(file), name)  # which the default install can compile
            return load(path, name, include=folders, options=options, stand_ins=stand_ins)
        except CompileError as error:
            raise self._explained(error) from None
        except Refusal as error:
            raise type(error)(f"in {path.name} at {self.name}, {error}") from None
