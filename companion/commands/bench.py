"""`kernel-review bench`."""

import tempfile
from pathlib import Path

from companion.bench import results
from companion.bench.report import report
from companion.bench.runner import SUITES, run_topics


def _check_destination(path: Path) -> None:
    """Before the run, so that a slip costs neither minutes nor someone's notebook."""
    if path.exists() and path.stat().st_size:
        try:
            results.load(path)
        except ValueError as error:
            raise ValueError(f"{error}. It was left alone; choose another name.") from None
    try:
        tempfile.TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise OSError(f"cannot write in {path.parent}: {error.strerror}") from None


def bench(topics: list[str], device: str, result_file: Path | None) -> int:
    if result_file:
        _check_destination(result_file)
    run = run_topics(list(dict.fromkeys(topics or SUITES)), device)
    print(report(run))
    print("\nA ratio above 1 means that tuned is faster. In brackets: its 95% interval.")
    if result_file:
        result_file.write_text(run.to_json(), encoding="utf-8")
    return 0
