"""Fill this machine with a class: all open a lesson, then run solved ones until memory is short."""

import argparse
import contextlib
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import psutil

from companion.resources import NOTEBOOKS
from tests.hub.classroom import classroom, running
from tests.hub.learner import Learner, arrive, at_once

PEAK_GB = 1.2  # of one running lesson: see docs/server.md


def report(what, hub, since):
    """Proportional memory, which counts a shared library once."""
    size = 0
    for process in hub.process, *hub.process.children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            size += process.memory_full_info().pss
    print(f"{what}: {time.monotonic() - since:.0f} s, {size / 1e9:.1f} GB in all", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--learners", type=int, default=30)
    parser.add_argument("--at-once", type=int, default=psutil.cpu_count(), help="running lessons")
    parser.add_argument("--leave-gb", type=float, default=2, help="memory to keep free")
    options = parser.parse_args()

    def run(turn):
        lesson, learner = turn
        if psutil.virtual_memory().available / 1e9 < options.leave_gb + options.at_once * PEAK_GB:
            return None
        learner.open_lesson(f"solutions/{lesson.name}")
        output = learner.execute(*learner.cells)
        return "Raised" not in output and "Not yet." not in output

    with classroom(options.learners) as site, running(site) as hub:
        start = time.monotonic()
        learners = arrive(site, hub)
        report(f"{len(learners)} logged in, with their servers ready", hub, start)
        start, earlier = time.monotonic(), [len(learner.responses) for learner in learners]
        began = at_once(Learner.open_lesson, learners)
        report(f"All opened a lesson within {max(began) - start:.1f} s; kernels ready", hub, start)
        waits = [
            elapsed.total_seconds()
            for learner, count in zip(learners, earlier, strict=True)
            for *_, elapsed in learner.responses[count:]
        ]
        median, worst = statistics.median(waits), max(waits)
        print(f"{len(waits)} requests took {median:.1f} s at the median, and {worst:.1f} s at most")
        start, lessons = time.monotonic(), sorted(NOTEBOOKS.glob("*.ipynb"))
        with ThreadPoolExecutor(options.at_once) as pool:
            ran = [x for x in pool.map(run, product(lessons, learners)) if x is not None]
        report(f"{len(ran)} more kernels ran a solved lesson, {sum(ran)} cleanly", hub, start)
        print("Failed requests:", [failure for one in learners for failure in one.failures()])


if __name__ == "__main__":
    main()
