"""A `.cu` file in someone's checkout, host code and all, by nvcc."""

import contextlib
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import psutil

from companion.emulator import limits, names
from companion.emulator.compilers.nvidia import ARCHITECTURE, first_errors, has_compiler
from companion.emulator.errors import CompileError
from companion.emulator.kernel import choose, kernels_in
from companion.emulator.ptx.parser import Module
from companion.emulator.ptx.syntax import Function

_CHOSEN = "kernel_review_chosen"
_FLAGS = (
    "-ptx", f"-arch=compute_{ARCHITECTURE}", "-lineinfo", "--extended-lambda",
    "--expt-relaxed-constexpr",
)  # fmt: skip
_MOST_KEPT = 4


class _Compiled(NamedTuple):
    module: Module
    stamps: dict[Path, int]  # when each file that went into it was last changed


# A file takes seconds and holds many kernels, so the latest are kept while nothing in them changes.
_kept: dict[tuple, _Compiled] = {}


def _nvcc() -> str:
    found = None
    if has_compiler():
        from cuda import pathfinder

        found = pathfinder.find_nvidia_binary_utility("nvcc")
    if not (found := found or shutil.which("nvcc")):
        raise CompileError(
            "a .cu file needs nvcc and a host C++ compiler. On Linux or Windows, add "
            "`--extra nvcc` after `uv run`, or run `pip install '.[nvcc]'` in the checkout. A file "
            "with no host code needs neither: pass its text"
        )
    return found


def _run(command: list[str]) -> None:
    child = psutil.Popen(
        command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    try:
        log = child.communicate(timeout=(most := limits.COMPILE_SECONDS["nvcc"]))[0]
    except subprocess.TimeoutExpired:
        raise CompileError(f"nvcc was stopped after {most} s, which is the limit") from None
    finally:  # nvcc only starts the real compilers
        with contextlib.suppress(psutil.Error):
            for each in (*child.children(recursive=True), child):
                each.kill()
    if child.returncode:
        raise CompileError(first_errors(log.decode(errors="replace")))


def _stamps(files: Sequence[Path]) -> dict[Path, int]:
    return {file: file.stat().st_mtime_ns for file in files if file.exists()}


def _compile(path: Path, flags: Sequence[str], name: str) -> _Compiled:
    """With a name, C++ instantiates that kernel, and leaves its symbol in a variable."""
    text = f'#include "{path.as_posix()}"\n'
    if name:
        text += f"__device__ void* {_CHOSEN} = (void*)&{name};\n"
    with tempfile.TemporaryDirectory() as folder:
        unit, ptx, needs = (Path(folder, f"unit.{suffix}") for suffix in ("cu", "ptx", "d"))
        unit.write_text(text, encoding="utf-8")
        _run([_nvcc(), *_FLAGS, *flags, "-MD", "-MF", str(needs), "-o", str(ptx), str(unit)])
        words = re.findall(r"(?:\\ |\S)+", needs.read_text("utf-8", "replace"))
        files = [Path(word.replace("\\ ", " ")) for word in words if not word.startswith(folder)]
        return _Compiled(Module(ptx.read_text("utf-8", "replace")), _stamps(files))


def _module(path: Path, flags: Sequence[str], name: str = "") -> Module:
    key = path, tuple(flags), name
    compiled = _kept.pop(key, None)
    if compiled is None or compiled.stamps != _stamps([*compiled.stamps]):
        compiled = _compile(path, flags, name)
    _kept[key] = compiled
    if len(_kept) > _MOST_KEPT:
        del _kept[next(iter(_kept))]
    return compiled.module


def compile_file(path: Path, name: str | None, flags: Sequence[str]) -> tuple[Module, Function]:
    module = _module(path, flags)
    if name and "<" in name and len(names.matches(name, kernels_in(module))) != 1:
        try:
            module = _module(path, flags, name)
        except CompileError as error:
            # An error inside the template is the cause. For a wrong name, `choose` lists the right.
            if "during instantiation" in str(error):
                raise
        else:
            name = module.initial_values(module.variables[_CHOSEN])[0].text
    return module, choose(module, name)
