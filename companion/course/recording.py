"""What a real GPU and NVIDIA's tools said of Part II's kernels.

python -m companion.course.recording LESSON ...

A lesson's `on_a_gpu.py` has `SOURCES`, the cells that it runs, and `record()`. Making a recording
needs a GPU, CuPy, `compute-sanitizer` and `ncu`. Reading one needs nothing.
"""

import datetime
import html
import importlib
import json
import shlex
import subprocess
import sys
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from companion.course.cells import Cell
from companion.emulator.compilers.nvidia import SOURCE_FILE
from companion.hardware.cuda import gpu_name
from companion.hardware.sources import digest
from companion.hardware.timing import Call, Times, alternate
from companion.resources import DATA

FOLDER = DATA / "recorded" / "lessons"
ROUNDS, LAUNCHES_A_ROUND = 21, 20


@cache
def recorded(lesson: str) -> dict[str, Any]:
    return json.loads((FOLDER / f"{lesson}.json").read_text("utf-8"))


def label(lesson: str) -> str:
    return f"recorded on {recorded(lesson)['device']}"


def sources_digest(cells: Iterable[Cell]) -> str:
    """A test compares it with the recording's, which is stale once a kernel is edited."""
    return digest(*(cell.text for cell in cells))


@dataclass(frozen=True, repr=False)
class Transcript:
    """A terminal's text, with its label."""

    text: str
    source: str

    def __repr__(self) -> str:
        return f"{self.text}\n({self.source})"

    def _repr_html_(self) -> str:
        return (
            '<pre class="tex2jax_ignore mathjax_ignore" style="margin:.4em 0;padding:.5em;'
            'max-width:72em;white-space:pre-wrap;border:1px solid #8886">'
            f"{html.escape(self.text)}</pre><i>{html.escape(self.source)}</i>"
        )


def transcript(lesson: str, *keys: str) -> Transcript:
    return Transcript("\n\n".join(recorded(lesson)[key] for key in keys), label(lesson))


def compiled(cell: Cell, name: str | None = None) -> Any:
    """A CuPy kernel, whose lines have the numbers that the emulator gives them."""
    import cupy

    name, code = name or cell.name, f'#line 1 "{SOURCE_FILE}"\n{cell.source}'
    module = cupy.RawModule(code=code, options=("-lineinfo", "-std=c++17"), name_expressions=[name])
    return module.get_function(name)


def times_us(launches: Mapping[str, Call]) -> Times:
    """Each is replayed from a CUDA graph, so that Python's cost is left out. They take turns."""
    import cupy

    stream, start, stop = cupy.cuda.Stream(non_blocking=True), cupy.cuda.Event(), cupy.cuda.Event()

    def timer(launch: Call) -> Callable[[], float]:
        launch()
        cupy.cuda.Device().synchronize()
        stream.begin_capture()
        for _ in range(LAUNCHES_A_ROUND):
            launch()
        return partial(replay_us, stream.end_capture())

    def replay_us(graph: Any) -> float:
        graph.launch(stream)  # to warm up
        start.record(stream)
        graph.launch(stream)
        stop.record(stream)
        stop.synchronize()
        return round(1e3 * cupy.cuda.get_elapsed_time(start, stop) / LAUNCHES_A_ROUND, 3)

    with stream:
        return alternate({name: timer(launch) for name, launch in launches.items()}, ROUNDS)


def under(tool: str, function: Callable[..., Any], *args: Any) -> str:
    """The command and output of a tool, run on a program that only calls `function(*args)`."""
    code = f"from {function.__module__} import {function.__name__} as f; f(*{args!r})"
    command = [*shlex.split(tool), sys.executable, "-c", code]
    printed = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=120).stdout
    return f"$ {tool} python test.py\n{printed.strip()}"


def main(lessons: list[str]) -> None:
    FOLDER.mkdir(exist_ok=True)
    for lesson in lessons:
        module = importlib.import_module(f"{__package__}.{lesson}.on_a_gpu")
        about = {"device": gpu_name(), "date": datetime.date.today().isoformat()}
        content = about | {"sources": sources_digest(module.SOURCES)} | module.record()
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
        (FOLDER / f"{lesson}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
