"""Running a learner's code in a child process, so that a hang or a crash costs only the child."""

import contextlib
import dis
import faulthandler
import io
import linecache
import marshal
import multiprocessing
import os
import pickle
import re
import subprocess
import sys
import sysconfig
import tempfile
import threading
import time
import traceback
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from types import CodeType
from typing import Any, NoReturn

import cloudpickle
import psutil
from numba.core.registry import CPUDispatcher

from companion.hardware.cuda import cuda, device_function
from companion.resources import PACKAGE

TIME_LIMIT_S = 10  # of running. Starting and compiling, however slow, are not counted
# Time spent waiting for a core, as on a busy hub, counts this many times less. It must count, or
# code that sleeps would never be stopped.
PATIENCE = 4
PREPARING_LIMIT_S = 120
MEMORY_LIMIT_BYTES = 1 << 30
MOST_CHARACTERS, MOST_LINES = 4000, 64  # of what the code prints
LINES_OF_A_FAILED_RUN = 5

_NOT_THE_LEARNERS = (str(PACKAGE), *map(sysconfig.get_path, ("stdlib", "purelib")), "<frozen")
_STOPPED = re.compile(  # the words of this file, and the emulator's for an endless loop
    r"was still (running after \S+ s|compiling)|was stopped (after|in the middle)[^.]*"
    r"|crashed its process|seems not to end|used up its budget of instructions"
)
_TICK_S = 0.1
_WATCHDOG_EXIT = 1  # faulthandler's exit status
_VARIABLES = {"NUMBA_BOUNDSCHECK": "1"}  # of the child, which numba reads as it is imported
_folder: Path | None = None  # set in the child
_forks = False


@dataclass(frozen=True)
class Outcome:
    value: Any = None
    problem: str | None = None  # a sentence for the learner, if the call did not return
    printed: str = ""


class Interrupted(KeyboardInterrupt):
    """It stops Run All, as any interrupt does, but a notebook shows one line of it."""

    def _render_traceback_(self) -> list[str]:
        return ["Interrupted. Nothing was changed; run the cell again when you are ready."]


@contextlib.contextmanager
def interruptible() -> Iterator[None]:
    try:
        yield
    except KeyboardInterrupt:
        raise Interrupted from None


def is_stub(function: Any) -> bool:
    """Whether it still has an exercise's `raise NotImplementedError`, and no way round it."""
    code = getattr(getattr(function, "py_func", function), "__code__", None)
    if code is None or "NotImplementedError" not in code.co_names:
        return False
    return not any(step.opname.startswith("RETURN_") for step in dis.get_instructions(code))


def note(case: str) -> None:
    """In the child: name the input being tried, for the message if it never comes back."""
    if _folder:
        (_folder / "case").write_text(case, encoding="utf-8")


def raised(error: BaseException) -> str:
    """For a message. The emulator's note on an error names the thread that raised it."""
    text = f"{type(error).__name__}: {error}".removesuffix(": ")[:300].replace("`", "'")
    return " ".join([f"raised `{text}`", *getattr(error, "__notes__", [])]) + where(error)


def why_stopped(message: str) -> str | None:
    """If a check's message says that the code was stopped or crashed, the words that say so."""
    return found[0] if (found := _STOPPED.search(message)) else None


def where(error: BaseException) -> str:
    return _innermost_line(traceback.extract_tb(error.__traceback__))


def _innermost_line(stack: Iterable[traceback.FrameSummary]) -> str:
    for frame in reversed(list(stack)):
        if frame.line and not frame.filename.startswith(_NOT_THE_LEARNERS):
            return f" at line {frame.lineno}, `{frame.line}`"
    return ""


class _Pickler(cloudpickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        """Send compiled functions as Python, where every index is checked and can be traced."""
        if callable(value) and not isinstance(value, type) and hasattr(value, "py_func"):
            is_cpu = isinstance(value, CPUDispatcher)
            return _itself if is_cpu else device_function, (value.py_func,)
        if isinstance(value, CodeType):  # only this process has the text of a notebook's cells
            return _code, (marshal.dumps(value), linecache.getlines(value.co_filename))
        if value is cuda:  # by name, since numba puts it together as it is imported
            return _cuda, ()
        return super().reducer_override(value)


def _itself(function: Callable[..., Any]) -> Callable[..., Any]:
    return function


def _code(frozen: bytes, lines: list[str]) -> CodeType:
    code = marshal.loads(frozen)
    linecache.cache[code.co_filename] = 0, None, lines, code.co_filename
    return code


def _cuda() -> Any:
    return cuda


@interruptible()
def guarded(function: Callable[..., Any], *args: Any) -> Outcome:
    """Call `function(*args)` on copies of the arguments."""
    return _in_a_child(function, args)


def _in_a_child(function: Callable[..., Any], args: tuple) -> Outcome:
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
        value, problem = None, stopped_because
        if (folder / "result").exists():
            value, problem = pickle.loads((folder / "result").read_bytes())
    if problem is None:
        return Outcome(value, printed=_cut(printed, MOST_LINES))
    opening = f"With {case}, your code" if case else "Your code"
    return Outcome(problem=f"{opening} {problem}.", printed=_cut(printed, LINES_OF_A_FAILED_RUN))


def _cut(text: str, most_lines: int) -> str:
    lines = text.splitlines(keepends=True)
    return "".join(lines[:most_lines]) + "[cut]\n" * (len(lines) > most_lines)


def _read(path: Path) -> str:
    return path.read_text(encoding="utf-8", errors="replace") if path.exists() else ""


def _family(child: Any) -> list[Any]:
    """On Windows, a venv's python.exe only starts the real interpreter and waits for it."""
    if child.poll() is None:  # or its id may be another's by now
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(child.pid)
            return [*process.children(recursive=True), process]
    return []


def fork_children() -> None:
    """On Linux, copy each child from a process that has done its imports, and nothing else.

    That saves seconds a child, and holds 200 MB. So it suits marking, and not a notebook.
    """
    global _forks
    _forks = sys.platform == "linux"


class _Forked:
    """A child of the fork server, with as much of `Popen` as `_supervise` uses."""

    def __init__(self, folder: Path) -> None:
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload([__name__])
        self._process = context.Process(target=_serve, args=[folder])
        before = os.environ.copy()
        os.environ.update(_VARIABLES)  # for the server, which starts with its first child
        try:
            self._process.start()
        finally:
            os.environ.clear()
            os.environ.update(before)
        self.pid, self.wait = self._process.pid, self._process.join

    def poll(self) -> int | None:
        return self._process.exitcode


def _start(folder: Path) -> Any:
    if _forks:
        with contextlib.suppress(OSError):  # as when TMPDIR is too long for the server's socket
            return _Forked(folder)
    code = (  # collecting garbage would be a fifth of the time that the imports take
        f"import gc, sys; gc.disable(); import {__name__} as guard; gc.freeze(); gc.enable(); "
        "guard._serve(guard.Path(sys.argv[1]))"
    )
    quiet: Any = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL)
    command = [sys.executable, "-P", "-c", code, str(folder)]
    return subprocess.Popen(command, env=os.environ | _VARIABLES, **quiet)


def _supervise(folder: Path) -> str:
    """Wait for the child, and give the likely reason in case it has left no result."""
    child = _start(folder)
    deadline = time.monotonic() + PREPARING_LIMIT_S + PATIENCE * TIME_LIMIT_S
    try:
        while child.poll() is None:
            with contextlib.suppress(psutil.Error):  # it has just ended
                if sum(each.memory_info().rss for each in _family(child)) > MEMORY_LIMIT_BYTES:
                    return "was stopped after taking 1 GB of memory"
            if time.monotonic() > deadline:
                return "was still compiling. Finished kernels are kept, so run the cell again"
            time.sleep(0.02)
        if child.poll() == _WATCHDOG_EXIT:
            return "was stopped in the middle of one very long operation"
        return "crashed its process"
    finally:  # also when the learner interrupts the cell
        for each in _family(child):
            with contextlib.suppress(psutil.Error):
                each.kill()
        child.wait()


class _LimitedOutput(io.TextIOBase):
    def __init__(self, path: Path) -> None:
        self.file, self.room = path.open("w", encoding="utf-8", errors="replace"), MOST_CHARACTERS

    def write(self, text: str) -> int:
        if self.room > 0:
            shown, self.room = text[: self.room], self.room - len(text)
            print(shown, end="" if self.room > 0 else "\n[cut]\n", file=self.file, flush=True)
        return len(text)


def _finish(folder: Path, value: Any, problem: str | None) -> NoReturn:
    draft = folder / f"result-{threading.get_ident()}"
    draft.write_bytes(pickle.dumps((value, problem)))
    draft.replace(folder / "result")
    os._exit(0)  # without waiting for any thread that the code left running


def _keep_time(folder: Path, time_limit_s: float) -> None:
    left, stacks = time_limit_s, []
    while left > 0:
        # This thread needs the GIL. The watchdog, in C, does not.
        faulthandler.dump_traceback_later(time_limit_s + 5, file=2, exit=True)
        started, used = time.monotonic(), time.process_time()
        time.sleep(_TICK_S)
        stacks = [list(traceback.walk_stack(x)) for x in sys._current_frames().values()]
        running = {frame.f_code.co_name for stack in stacks for frame, _ in stack}
        if not running & {"_acquire_compile_lock", "compile", "_find_and_load"}:
            passed, ran = time.monotonic() - started, time.process_time() - used
            left -= min(passed, max(ran, passed / PATIENCE))  # several threads can run at once
    frames = (x for stack in stacks for x in traceback.StackSummary.extract(stack[::-1]))
    place = _innermost_line(frames)
    _finish(folder, None, f"was still running after {time_limit_s} s, and was stopped{place}")


def _serve(folder: Path) -> None:
    global _folder
    _folder = folder
    sys.stdout = sys.stderr = _LimitedOutput(folder / "printed")
    try:
        with (folder / "job").open("rb") as job:
            sys.path[:], time_limit_s = pickle.load(job)
            function, args = pickle.load(job)
        threading.Thread(target=_keep_time, args=(folder, time_limit_s)).start()
        _finish(folder, function(*args), None)
    except BaseException as error:
        _finish(folder, None, raised(error))
