"""The GPU's recording, as tables."""

import statistics
from collections.abc import Iterable, Sequence

from companion.course import recording
from companion.course.reading import Markdown
from companion.course.triton_offsets.kernels import SHAPE
from companion.hardware.timing import Ratio, format_time

LESSON = "triton_offsets"
_INPUTS = {
    "small": "[4, 100, 70]",
    "huge": str(list(SHAPE)),
    "far apart": "[3, 32, 32], with a batch stride of 2³⁰",
}


def _table(heads: Sequence[str], rows: Iterable[Sequence[str]]) -> Markdown:
    lines = (f"| {' | '.join(row)} |" for row in [heads, [":-"] * len(heads), *rows])
    return Markdown("\n".join(lines) + f"\n\n*{recording.label(LESSON)}*")


def plain_runs() -> Markdown:
    runs = recording.recorded(LESSON)["plain runs"]
    rows = [
        (shape, version, runs[key])
        for name, shape in _INPUTS.items()
        for version in ("before", "merged")
        if (key := f"{version}, {name}") in runs
    ]
    return _table(["Input", "Kernel", "What happened"], rows)


def timings() -> Markdown:
    """Median times, and each as a multiple of the old kernel's, with its 95% interval."""
    recorded = recording.recorded(LESSON)

    def entry(version: str, times: dict[str, list[float]]) -> str:
        median = format_time(statistics.median(times[version]))
        if version == "before":
            return median
        return f"{median}, {Ratio.of(times[version], times['before'])}"

    rows = [
        (version, str(registers), *(entry(version, x) for x in recorded["times_us"].values()))
        for version, registers in recorded["registers"].items()
    ]
    return _table(["Kernel", "Registers", *(f"Time for {x}" for x in recorded["times_us"])], rows)
