"""The figures of docs/performance.md, made from the result files that ship with the course.

python -m companion.bench.figures
"""

from collections.abc import Iterator

from companion.bench import results
from companion.bench.report import as_text, table, verdict
from companion.bench.results import Measurement, Run, is_peer
from companion.bench.runner import SUITES
from companion.hardware.timing import format_time
from companion.resources import PACKAGE

PAGE, HEADING = PACKAGE.parent / "docs/performance.md", "## Figures\n"
SHOWN_WHOLE = "wall-clock", "quantised"
RECORDINGS = [
    (topic, device)
    for topic in SUITES
    for device in ("cpu", "gpu")
    if results.recording_file(topic, device).exists()
]


def _is_shown(each: Measurement) -> bool:
    if not each.baseline:
        return False
    is_loss = is_peer(each.baseline) and each.ratio(each.baseline).high < 0.9
    return bool(each.target or is_loss or each.topic in SHOWN_WHOLE)


def _rows(run: Run) -> Iterator[list[str]]:
    first, *others = run.ceilings
    on_all = {each.case: each for each in run.measurements if each.threads != first.threads}
    threads = f"On {others[0].threads} threads" if others else ""
    yield ["Case", "Ours", "Of ceiling", "Baseline", "Ratio", "Target", threads]
    for each in run.measurements:
        if each.threads == first.threads and each.baseline and _is_shown(each):
            ours_us, twin = each.median_us("tuned"), on_all.get(each.case)
            share = first.floor_us(each.flops, each.bytes_moved) / ours_us
            yield [
                each.case,
                format_time(ours_us),
                f"{share:.0%}" if share else "",
                each.baseline,
                str(each.ratio(each.baseline)),
                verdict(each),
                f"{twin.ratio(twin.baseline).value:.2f}×" if twin and twin.baseline else "",
            ]
            if is_peer(each.baseline) and (best := each.fastest_peer) not in (None, each.baseline):
                yield ["", "", "", str(best), str(each.ratio(str(best))), "", ""]


def _section(topic: str, device: str) -> str:
    run = results.recorded(topic, device)
    heading = f"### {topic}: {as_text(run.device_name)}, at commit {run.commit:.7}"
    return f"{heading}\n\n{table([*_rows(run)])}\n"


def page() -> str:
    method, _ = PAGE.read_text("utf-8").split(HEADING)
    return "\n".join([method + HEADING, *(_section(*each) for each in RECORDINGS)])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
