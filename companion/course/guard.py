"""Running a learner's code in a child process, so that a hang or a crash costs only the child."""

import contextlib
import faulthandler
import io
import linecache
import marshal
import os
import pickle
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any, NoReturn

import cloudpickle
import psutil
from numba.core.registry import CPUDispatcher

from companion.hardware.cuda import cuda, device_function
from companion.resources import PACKAGE

TIME_LIMIT_S = 10  # counted once the child has started, however slow that was
START_UP_LIMIT_S = 120
MEMORY_LIMIT_BYTES = 1 << 30
PRINT_LIMIT = 4000  # characters

_NOT_THE_LEARNERS = (str(PACKAGE), *map(sysconfig.get_path, ("stdlib", "purelib")), "<frozen")
_WATCHDOG_EXIT = 1  # faulthandler's exit status
_folder: Path | None = None  # set in the child


@dataclass(frozen=True)
class Outcome:
    value: Any = None
    problem: str | None = None  # a sentence for the learner, if the call did not return
    attempted: bool = True  # False if it reached the stub's NotImplementedError
    printed: str = ""


def note(case: str) -> None:
    """In the child: name the input being tried, for the message if it never comes back."""
    if _folder:
        (_folder / "case").write_text(case, encoding="utf-8")


def quoted(error: BaseException) -> str:
    """For a message. The simulator's note on an error names the thread that raised it."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")[:300]
    return " ".join([f"`{text}`", *getattr(error, "__notes__", [])])


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Send compiled functions as Python, where every index is checked and can be traced."""
        if callable(value) and not isinstance(value, type) and hasattr(value, "py_func"):
            is_cpu = isinstance(value, CPUDispatcher)
            return _itself if is_cpu else device_function, (value.py_func,)
        if isinstance(value, CodeType):  # cloudpickle would drop the name of the notebook's cell
            return marshal.loads, (marshal.dumps(value),)
        if value is cuda:  # by name, so that the child gets its simulator
            return _cuda, ()
        return super().reducer_override(value)


def _itself(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


def _cuda() -> Any:
    return cuda


def guarded(function: Callable[..., Any], *args: Any) -> Outcome:
    """Call `function(*args)` on copies of the arguments, with CUDA simulated."""
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = Path(name)
        try:
            with (folder / "job").open("wb") as file:
                pickle.dump((sys.path, TIME_LIMIT_S), file)
                _Pickler(file).dump((function, args))
        except Exception as error:
            return Outcome(
                problem=f"Your code uses a notebook variable that cannot be copied ({error}). "
                "Use only its arguments, modules and other functions."
            )
        stopped_because = _supervise(folder)
        printed, case = _read(folder / "printed"), _read(folder / "case")
        value, problem, frames = None, stopped_because, ()
        if (folder / "result").exists():
            value, problem, frames = pickle.loads((folder / "result").read_bytes())
    if problem is None:
        return Outcome(value, printed=printed)
    if problem.startswith("raised `NotImplementedError"):
        return Outcome(problem="It is not written yet.", attempted=False, printed=printed)
    opening = f"With {case}, your code" if case else "Your code"
    return Outcome(problem=f"{opening} {problem}{_where(frames)}.", printed=printed)


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""


def _where(innermost_first: Iterable[tuple[str, int]]) -> str:
    """The learner's own line. Only this process has the text of a notebook's cells."""
    for file, line in innermost_first:
        if not file.startswith(_NOT_THE_LEARNERS) and (text := linecache.getline(file, line)):
            return f" at line {line}, `{text.strip()}`"
    return ""


def _supervise(folder: Path) -> str:
    """Wait for the child, and give the likely reason in case it has left no result."""
    command = [sys.executable, "-P", "-c", f"import {__name__} as guard; guard._serve()", folder]
    variables = os.environ | {"NUMBA_ENABLE_CUDASIM": "1", "NUMBA_BOUNDSCHECK": "1"}
    quiet = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    child = psutil.Popen(command, env=variables, **quiet)
    deadline = time.monotonic() + START_UP_LIMIT_S + TIME_LIMIT_S
    try:
        while child.poll() is None:
            with contextlib.suppress(psutil.Error):  # it has just ended
                if child.memory_info().rss > MEMORY_LIMIT_BYTES:
                    return "was stopped after taking 1 GB of memory (does a list grow for ever?)"
            if time.monotonic() > deadline:
                return "could not be started in time (is the machine very busy?)"
            time.sleep(0.02)
        if child.returncode == _WATCHDOG_EXIT:
            return "was stopped in the middle of one very long operation"
        return "crashed its process (does it reach outside an array?)"
    finally:  # also when the learner interrupts the cell
        with contextlib.suppress(psutil.Error):
            child.kill()
        child.wait()


class _LimitedOutput(io.TextIOBase):
    def __init__(self, path: Path) -> None:
        self.file, self.room = path.open("w", encoding="utf-8", errors="replace"), PRINT_LIMIT

    def write(self, text: str) -> int:
        if self.room > 0:
            shown, self.room = text[: self.room], self.room - len(text)
            print(shown, end="" if self.room > 0 else "\n[cut]\n", file=self.file, flush=True)
        return len(text)


def _finish(folder: Path, value: Any, problem: str | None, stack: Iterable[Any] = ()) -> NoReturn:
    frames = [(frame.filename, frame.lineno or 0) for frame in stack][::-1]
    draft = folder / f"result-{threading.get_ident()}"
    draft.write_bytes(pickle.dumps((value, problem, frames)))
    draft.replace(folder / "result")
    os._exit(0)  # without waiting for any thread that the code left running


def _give_up(folder: Path, time_limit_s: float) -> None:
    stacks = map(traceback.extract_stack, sys._current_frames().values())
    frames = [frame for stack in stacks for frame in stack]
    cause = "does a loop never end?"
    if any(frame.name == "compile" and "numba" in Path(frame.filename).parts for frame in frames):
        cause = "a kernel was still compiling; finished ones are kept, so run the cell again"
    _finish(folder, None, f"was stopped after {time_limit_s} s ({cause})", frames)


def _serve() -> None:
    global _folder
    _folder = folder = Path(sys.argv[1])
    sys.stdout = sys.stderr = _LimitedOutput(folder / "printed")
    try:
        with (folder / "job").open("rb") as job:
            sys.path[:], time_limit_s = pickle.load(job)
            function, args = pickle.load(job)
        threading.Timer(time_limit_s, _give_up, (folder, time_limit_s)).start()
        # That timer needs the GIL. This watchdog, in C, does not.
        faulthandler.dump_traceback_later(time_limit_s + 5, file=2, exit=True)
        _finish(folder, function(*args), None)
    except BaseException as error:
        _finish(folder, None, f"raised {quoted(error)}", traceback.extract_tb(error.__traceback__))
