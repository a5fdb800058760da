"""The process that runs one learner's answers. It reports each step before it takes it."""

import json
import linecache
import os
import pickle
import signal
import sys
import threading
from pathlib import Path
from typing import Any

import psutil
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from companion import course
from companion.course import checker, guard
from companion.course.feedback import Feedback, Status
from companion.course.marking.answers import Answer, Step
from companion.course.marking.scale import marks_for, most_tries
from companion.emulator import magic

JOB, EVENTS = "job", "events"
MOST_CHARACTERS = 250  # of a problem


def _described(error: BaseException) -> str:
    first_line = str(error).strip().partition("\n")[0]
    return f"raised {type(error).__name__}: {first_line}".removesuffix(": ")


class Worker:
    def __init__(self, folder: Path) -> None:
        self.events = (folder / EVENTS).open("a", encoding="utf-8")
        self.pid, self.home = os.getpid(), Path.cwd()
        self.shell = InteractiveShell.instance(config=Config(HistoryManager={"enabled": False}))
        self.empty = dict(self.shell.user_ns)
        self.calls: dict[str, list[tuple[Any, ...]]] = {}  # the answers given, for each task
        course.check = checker.check = self.check
        magic.register()

    def check(self, task_id: str, *answers: Any) -> Feedback:
        """What a notebook imports as `check`. It takes the answers down, to be marked later."""
        if task_id not in checker.tasks():
            raise ValueError(f"there is no task {task_id!r}")
        self.calls.setdefault(task_id, []).append(answers)
        return Feedback(Status.NOTED, "")

    def report(self, **event: Any) -> None:
        if os.getpid() != self.pid:  # the learner's code forked
            os._exit(0)
        print(json.dumps(event), file=self.events, flush=True)

    def run(self, step: Step, mode: str) -> Any:
        self.report(step=step)
        file = f"<cell {step.cell} {hash(step.text)}>"
        # A kernel's compiler reads its source from here.
        linecache.cache[file] = 0, None, f"{step.text}\n".splitlines(keepends=True), file
        return eval(compile(step.text, file, mode), self.shell.user_ns)

    def mark(self, answer: Answer) -> None:
        """As in a notebook, an error does not keep the later statements from being run."""
        self.home.mkdir(parents=True, exist_ok=True)  # an earlier answer may have removed it
        os.chdir(self.home)
        self.shell.user_ns.clear()
        self.shell.user_ns.update(self.empty)
        problems = []
        for step in *answer.steps, answer.last:
            self.calls.clear()
            try:
                if answer.task and step is answer.last:
                    self.check(answer.task, *self.run(step, "eval"))
                else:
                    self.run(step, "exec")
            except BaseException as error:
                problems.append(f"code cell {step.cell} {_described(error)}")
        marks = {answer.task: 0} if answer.task else {}
        for task, calls in list(self.calls.items()):
            results = [self.judge(task, given) for given in calls[-most_tries(task) :]]
            marks[task] = max(earned for earned, _ in results)
            problems += [problem for _, problem in results if problem]
        self.report(marks=marks, problem=problems[0][:MOST_CHARACTERS] if problems else None)

    def judge(self, task: str, given: tuple[Any, ...]) -> tuple[int, str | None]:
        self.report(step=None)
        try:
            return marks_for(task, given)
        except BaseException as error:
            return 0, f"its check {_described(error)}"


def _end_with(supervisor: psutil.Process) -> None:
    """Should the supervisor be killed, an endless loop must not outlive it."""
    supervisor.wait()
    if sys.platform != "win32":
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def main(folder: Path) -> None:
    supervisor, guard.TIME_LIMIT_S, answers = pickle.loads((folder / JOB).read_bytes())
    threading.Thread(target=_end_with, args=[psutil.Process(supervisor)], daemon=True).start()
    guard.fork_children()
    checker.tasks()  # imports every lesson, which is not the learner's time
    worker = Worker(folder)
    sys.path.append(str(Path.cwd()))  # last, so that no file of the learner's hides a package
    for answer in answers:
        worker.mark(answer)
    os._exit(0)  # without waiting for any thread that the code left running


if __name__ == "__main__":
    main(Path(sys.argv[1]))
