import pytest

from companion.bench import results
from companion.bench.report import report
from companion.bench.runner import SUITES
from companion.resources import PACKAGE

RUN = results.recorded("gemm")
RECORDINGS = [(topic, device) for topic in SUITES for device in ("cpu", "gpu")]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_reads_the_same_however_it_was_resaved(tmp_path, encoding):
    (tmp_path / "run.json").write_text(RUN.to_json(), encoding=encoding, newline="\r\n")
    assert results.load(tmp_path / "run.json") == RUN


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (RUN.to_json()[:500], "cut short"),
        ("[1, 2]", "not written by"),
        (RUN.to_json().replace('"format_version": 1', '"format_version": 2'), "upgrade"),
        (RUN.to_json().replace('"ceilings"', '"roof"'), "missing or unknown"),
        (" " * (results.MAX_FILE_BYTES + 1), "over 16 MiB"),
    ],
    ids=["truncated", "foreign", "newer", "edited", "huge"],
)
def test_an_unreadable_file_is_named_with_its_cause(tmp_path, text, cause):
    (tmp_path / "run.json").write_text(text)
    with pytest.raises(ValueError, match=f"run.json.*{cause}"):
        results.load(tmp_path / "run.json")


@pytest.mark.parametrize(("topic", "device"), RECORDINGS)
def test_the_recordings_cover_the_suite_and_the_docs_show_them(topic, device):
    run = results.recorded(topic, device)
    assert {each.case for each in run.measurements} == set(SUITES[topic](device))
    assert run.commit
    assert report(run) in (PACKAGE.parent / "docs/performance.md").read_text("utf-8")
