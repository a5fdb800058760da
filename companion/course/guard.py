"""Running a learner's code in a child process, so that a hang or a crash costs only the child."""

import contextlib
import faulthandler
import io
import linecache
import os
import pickle
import re
import subprocess
import sys
import sysconfig
import tempfile
import time
import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Send compiled functions as Python, where every index is checked and can be traced."""
        if callable(value) and not isinstance(value, type) and hasattr(value, "py_func"):
            is_cpu = isinstance(value, CPUDispatcher)
            return _itself if is_cpu else device_function, (value.py_func,)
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
        printed, case, log = (_read(folder / name) for name in ("printed", "case", "log"))
        if (folder / "result").exists():
            value, error_text, frames = pickle.loads((folder / "result").read_bytes())
            if error_text is None:
                return Outcome(value, printed=printed)
            if error_text.startswith("NotImplementedError"):
                return Outcome(problem="It is not written yet.", attempted=False, printed=printed)
            problem = f"raised `{error_text}`"
        else:
            frames = [
                (file, int(line)) for file, line in re.findall(r'File "(.+)", line (\d+)', log)
            ]
            problem = stopped_because or (
                f"was stopped after {TIME_LIMIT_S} s (does a loop never end?)"
                if "Timeout (" in log
                else "crashed its process (does it reach outside an array?)"
            )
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


def _supervise(folder: Path) -> str | None:
    """Wait for the child. If it had to be stopped from outside, say why."""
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
        return None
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


def _serve() -> None:
    global _folder
    _folder = folder = Path(sys.argv[1])
    sys.stdout = sys.stderr = _LimitedOutput(folder / "printed")
    with (folder / "job").open("rb") as job, (folder / "log").open("w") as log:
        sys.path[:], time_limit_s = pickle.load(job)
        faulthandler.enable(log)
        result: tuple[Any, str | None, list[tuple[str, int | None]]]
        try:
            function, args = pickle.load(job)
            # A watchdog in C, which needs no GIL and reports the line that was running.
            faulthandler.dump_traceback_later(time_limit_s, file=log, exit=True)
            result = function(*args), None, []
        except BaseException as error:
            frames = traceback.extract_tb(error.__traceback__)[::-1]
            text = f"{type(error).__name__}: {error}"[:300]
            result = None, text, [(frame.filename, frame.lineno) for frame in frames]
        (folder / "result").write_bytes(pickle.dumps(result))
    os._exit(0)  # without waiting for any thread that the code left running
