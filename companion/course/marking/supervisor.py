"""Running a learner's answers in a worker, and starting another past whatever stops it.

It keeps accidents apart. It is no sandbox: the code has all the rights of whoever runs it.
"""

import contextlib
import json
import os
import pickle
import shutil
import signal
import site
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

import matplotlib
import psutil

from companion.course import guard
from companion.course.marking import worker
from companion.course.marking.answers import Answer, Step
from companion.hardware import cache

# A statement's limit is in CPU time, so that a busy machine gives the same marks. The clock's
# limit is for one that waits.
STATEMENT_CPU_S, STATEMENT_CLOCK_S = 20, 60
FUNCTION_S = 3 * guard.TIME_LIMIT_S  # because this machine may be slower than the learner's
# For a check, which has its own limits, and for starting.
CHECK_S = guard.PREPARING_LIMIT_S + guard.PATIENCE * FUNCTION_S + 30
MOST_MEMORY_BYTES, MOST_WRITTEN_BYTES, MOST_PROCESSES = 3 << 30, 1 << 30, 32
MOST_FILES, MOST_FILE_BYTES = 100, 1 << 20  # of those beside a notebook, which its code may read
_TICK_S = 0.25


class NotStarted(RuntimeError):
    """No fault of the learner's."""


class Result(NamedTuple):
    marks: dict[str, int]  # for each task that the answer was for
    problem: str | None = None


def _copy_files(source: Path, target: Path) -> None:
    with contextlib.suppress(OSError):
        files = [x for x in sorted(source.iterdir()) if x.suffix != ".ipynb" and x.name[0] != "."]
        for file in files[:MOST_FILES]:
            with contextlib.suppress(OSError):
                if file.is_file() and file.stat().st_size <= MOST_FILE_BYTES:
                    shutil.copyfile(file, target / file.name)


def _environment(home: Path) -> dict[str, str]:
    """The home and temporary folders are thrown away. Packages and caches stay where they were."""
    moved = "HOME", "USERPROFILE", "TMPDIR", "TEMP", "TMP", "IPYTHONDIR"
    search_path = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    return {
        **os.environ,
        **dict.fromkeys(moved, str(home)),
        **{f"{pool}_NUM_THREADS": "1" for pool in ("NUMBA", "OMP", "OPENBLAS", "MKL")},
        "PYTHONPATH": os.pathsep.join(str(Path(x).absolute()) for x in search_path),
        "PYTHONUSERBASE": site.getuserbase(),
        "NUMBA_CACHE_DIR": str(cache.FOLDER.parent.absolute()),
        "MPLCONFIGDIR": matplotlib.get_cachedir(),
        "MPLBACKEND": "agg",
    }


class _Process:
    """One worker, with all the processes that it starts."""

    def __init__(self, folder: Path, answers: Sequence[Answer], beside: Path) -> None:
        self.home = folder / "home"
        self.home.mkdir()
        _copy_files(beside, self.home)
        (folder / worker.JOB).write_bytes(pickle.dumps((os.getpid(), FUNCTION_S, answers)))
        self.events = (folder / worker.EVENTS).open("w+b")  # held open, in case it is deleted
        self.results: list[Result] = []
        self.step: Step | None = None  # that is running; None during a check
        self.events_read, self.is_between_answers = 0, False
        self.process = psutil.Popen(
            [sys.executable, "-P", "-m", worker.__name__, folder],
            cwd=self.home,
            env=_environment(self.home),
            start_new_session=True,  # which Windows ignores
            **dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.DEVNULL),
        )
        self.family: set[Any] = {self.process}

    def _read_events(self) -> bool:
        """Whether there were any."""
        self.events.seek(0)
        lines = self.events.read().split(b"\n")[self.events_read : -1]
        self.events_read += len(lines)
        for event in map(json.loads, lines):
            self.step = Step(*event["step"]) if event.get("step") else None
            self.is_between_answers = "marks" in event
            if self.is_between_answers:
                self.results.append(Result(**event))
        return bool(lines)

    def _usage(self) -> tuple[float, int]:
        """CPU seconds, and bytes of memory."""
        cpu_s, memory = 0.0, 0
        with contextlib.suppress(psutil.Error):
            self.family.update(self.process.children(recursive=True))
        self.family = {each for each in self.family if each.is_running()}
        for each in self.family:
            with contextlib.suppress(psutil.Error):
                cpu_s += sum(each.cpu_times()[:2])
                memory += each.memory_info().rss
        return cpu_s, memory

    def _written(self) -> int:
        with contextlib.suppress(OSError):  # a file has just gone
            return sum(file.lstat().st_size for file in self.home.iterdir())
        return 0

    def watch(self, cancelled: Event) -> str:
        """Wait for it to end, or to pass a limit, and say what the last step did."""
        began_s, began_cpu_s = time.monotonic(), 0.0
        while not cancelled.wait(_TICK_S):
            has_ended = self.process.poll() is not None
            cpu_s, memory = self._usage()
            if self._read_events():
                began_s, began_cpu_s = time.monotonic(), cpu_s
            if has_ended:
                return "crashed or ended its process"
            limits = (STATEMENT_CPU_S, STATEMENT_CLOCK_S) if self.step else (CHECK_S, 3 * CHECK_S)
            spent = cpu_s - began_cpu_s, time.monotonic() - began_s
            for spent_s, limit_s in zip(spent, limits, strict=True):
                if spent_s > limit_s:
                    return f"was still running after {limit_s} s, as an endless loop would be"
            if len(self.family) > MOST_PROCESSES:
                return f"started more than {MOST_PROCESSES} processes"
            if memory > MOST_MEMORY_BYTES:
                return f"took more than {MOST_MEMORY_BYTES >> 30} GB of memory"
            if self.step and self._written() > MOST_WRITTEN_BYTES:
                return f"wrote more than {MOST_WRITTEN_BYTES >> 30} GB of files"
        raise KeyboardInterrupt

    def kill(self) -> None:
        self._usage()  # which finds those that have left its process group
        if sys.platform != "win32":
            with contextlib.suppress(OSError):
                os.killpg(self.process.pid, signal.SIGKILL)
        for each in self.family:
            with contextlib.suppress(psutil.Error):
                each.kill()
        self.process.wait()
        self.events.close()


def run(answers: Sequence[Answer], beside: Path, cancelled: Event) -> list[Result]:
    """A result for each answer. They run among copies of the small files in the folder `beside`.

    A statement that stops a worker is left out from then on, so it costs its time only once.
    """
    results: list[Result] = []
    stoppers: dict[Step, str] = {}
    while left := answers[len(results) :]:
        left = [x._replace(steps=tuple(s for s in x.steps if s not in stoppers)) for x in left]
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            process = _Process(Path(folder), left, beside)
            try:
                cause = process.watch(cancelled)
            except (ValueError, TypeError, AttributeError):
                cause = "damaged the file that reports its marks"
            finally:
                process.kill()
        if not process.events_read:  # before any of the learner's code, so no mark would be fair
            raise NotStarted("the marking process did not start. Run `kernel-review doctor`")
        results += process.results
        if not process.is_between_answers:
            step = process.step
            if step and any(step in answer.steps for answer in left):
                stoppers[step] = f"code cell {step.cell} {cause}"
            else:
                task, _, last = answers[len(results)]
                results.append(Result({task: 0} if task else {}, f"code cell {last.cell} {cause}"))
    return [
        Result(marks, next((stoppers[x] for x in answer.steps if x in stoppers), problem))
        for answer, (marks, problem) in zip(answers, results, strict=False)
    ]
