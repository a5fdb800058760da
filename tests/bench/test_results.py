import json
import math

import pytest

from companion.bench import figures, results
from companion.bench.runner import SUITES

RUN = results.recorded("gemm")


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


@pytest.mark.parametrize(
    ("name", "cause"), [("", "a folder"), ("gone", "No such file"), ("blank", "empty")]
)
def test_what_is_not_a_file_of_text_is_named_too(tmp_path, name, cause):
    (tmp_path / "blank").touch()
    with pytest.raises(ValueError, match=f"{name} cannot be read.*{cause}"):
        results.load(tmp_path / name)


BAD_TIMES = [], [0], [-1], ["3"], [True], [math.nan], [math.inf], [10**400], [1] * 2000, 3


@pytest.mark.parametrize(
    ("part", "field", "value", "cause"),
    [
        (None, "format_version", "1", "version is missing or unknown"),
        (None, "device", "cpu", "null on a GPU"),
        (None, "device_name", 7, "device_name is 7, but must be text"),
        (None, "versions", {"numba": []}, "version of 'numba'"),
        (None, "ceilings", [], "one or more"),
        (None, "measurements", [None], "measurement 1 is None"),
        (None, "target", 1, "unknown"),
        ("ceilings", "bytes_per_s", 0, "bytes_per_s is 0"),
        ("measurements", "flops", "many", "flops is 'many'"),
        ("measurements", "threads", 4, "no ceilings"),
        ("measurements", "against", "nobody", "no times for 'nobody'"),
        ("measurements", "times_us", {"NumPy": [1]}, "no times for 'tuned'"),
        ("measurements", "times_us", {"tuned": [1], "NumPy": [1, 2]}, "numbers of rounds"),
        *(("measurements", "times_us", {"tuned": x}, "positive times") for x in BAD_TIMES),
    ],
)
def test_a_bad_value_is_named(part, field, value, cause):
    fields = json.loads(RUN.to_json())
    (fields[part][0] if part else fields)[field] = value
    with pytest.raises(ValueError, match=cause):
        results.Run.from_json(json.dumps(fields))


@pytest.mark.parametrize(("topic", "device"), figures.RECORDINGS)
def test_the_recordings_cover_the_suite(topic, device):
    run = results.recorded(topic, device)
    assert {each.case for each in run.measurements} == set(SUITES[topic](device))
    assert run.commit


def test_the_docs_show_the_recordings():
    assert figures.PAGE.read_text("utf-8") == figures.page(), (
        "run `python -m companion.bench.figures`"
    )
