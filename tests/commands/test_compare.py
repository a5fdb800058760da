import re
from dataclasses import replace
from pathlib import Path

import pytest

from companion.bench import results, room, room_plot
from companion.bench.results import Ceilings, Measurement, Run
from companion.cli import main


def laptop(time_us=10, name="Laptop", topic="gemm"):
    """Twice as fast as NumPy, and on 8 threads four times as fast as on one."""
    ceilings = [Ceilings(1, 20e9, 100e9), Ceilings(8, 50e9, 700e9)]
    measurements = [
        Measurement(topic, case, threads, 1, 1, {"tuned": [time] * 3, "NumPy": [2 * time] * 3})
        for threads, base in ((1, time_us), (8, time_us / 4))
        for case, time in (("sum, in place", base), ("sum", 3 * base))
    ]
    return Run("cpu", name, "2026-01-01", None, {}, ceilings, measurements)


def hand_in(name, run):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(run.to_json())


def rows_of(output):
    lines = [line for line in output.splitlines() if line.startswith("|")][2:]
    return [[cell.strip() for cell in re.split(r"(?<!\\)\|", line)[2:-1]] for line in lines]


@pytest.fixture(autouse=True)
def in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def no_plot(monkeypatch):
    monkeypatch.setattr(room_plot, "save", lambda *_: None)


def test_a_mixed_room_gets_a_row_for_each_file(no_plot, capsys):
    hand_in("ana/run.json", laptop(40))
    hand_in("bo/run.json", laptop(10, "Intel(R) Core(TM) i7-10510U CPU @ 1.80GHz"))
    hand_in("a/gpu.json", results.recorded("reduce"))
    assert main(["compare", "*/*.json", "bo/run.json"]) == 0
    output = capsys.readouterr().out
    fast, slow, gpu = rows_of(output)
    assert fast[:5] == ["bo/run", "Intel Core i7-10510U", "1 / 8", "20 / 50", "100 / 700"]
    assert fast[5:] == ["10 µs / 2.5 µs", "NumPy", "2.00× (2.00–2.00)"]
    assert (slow[0], slow[5]) == ("ana/run", "40 µs / 10 µs")
    assert (gpu[0], gpu[2], gpu[5]) == ("gpu", "GPU", "–")
    assert "a spread of 4.00× over 2 files" in output
    assert "gemm 2, reduce 1" in output
    assert "size differs" not in output


def test_one_name_for_two_sizes_is_pointed_out(no_plot, capsys):
    for device in "cpu", "gpu":
        hand_in(f"{device}.json", results.recorded("reduce", device))
    assert main(["compare", "*.json"]) == 0
    assert "size differs" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("text", "chosen"),
    [
        ("", "gemm: sum, in place"),
        ("Scatter", "scatter: sum, in place"),
        ("sum", "gemm: sum"),
        ("scatter: sum", "scatter: sum"),
    ],
)
def test_choosing_a_case(text, chosen):
    assert room.choose_case([laptop(topic="scatter"), laptop(), laptop()], text) == chosen


def test_an_unknown_case_lists_the_real_ones(capsys):
    hand_in("run.json", laptop())
    assert main(["compare", "run.json", "--case", "conv"]) == 1
    assert "gemm: sum, in place" in capsys.readouterr().err


def test_bad_files_are_named_and_the_rest_are_pooled(no_plot, capsys):
    hand_in("good[1].json", laptop())
    Path("cut.json").write_text(laptop().to_json()[:99])
    assert main(["compare", "cut.json", "good[1].json", "gone*.json"]) == 1
    output, errors = capsys.readouterr()
    assert [row[0] for row in rows_of(output)] == [r"good\[1\]"]
    assert re.search(r"cut\.json.*cut short.*\n.*gone\*\.json", errors)


def test_with_nothing_to_pool_there_is_no_plot():
    assert main(["compare", "gone.json"]) == 1
    assert not Path("compare.png").exists()


@pytest.mark.filterwarnings("error::UserWarning")
def test_names_stay_text(capsys):
    hand_in("_first.json", laptop(name="a|b\x1b[2J\n\ud800", topic="$\\oops$\x07"))
    hand_in("second.json", replace(laptop(name="$\\oops$ 机器"), measurements=[]))
    assert main(["compare", "*.json"]) == 0  # as mathematics, \oops would raise
    output = capsys.readouterr().out
    assert [row[1] for row in rows_of(output)] == [
        r"a\|b\\x1b\[2J\\n\\ud800", r"\$\\oops\$ 机器",
    ]  # fmt: skip
    assert output.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    "name",
    ["<b>x</b>", "[a](b) ![c](d)", "*a* _b_ ~~c~~", "`a` &lt; a\\|b", "<!-- a_b #", "<http://a.b>"],
)
def test_markup_in_a_name_is_shown_as_it_was_written(no_plot, capsys, name):
    markdown = pytest.importorskip("markdown_it").MarkdownIt().enable(["table", "strikethrough"])
    run = laptop(name=name, topic=name)
    timed = [replace(x, times_us={"tuned": [1], name: [2]}, against=name) for x in run.measurements]
    for file in "one.json", "two.json":
        hand_in(file, replace(run, measurements=timed))
    assert main(["compare", "*.json"]) == 0
    parts = [x for block in markdown.parse(capsys.readouterr().out) for x in block.children or ()]
    assert {part.type for part in parts} == {"text", "softbreak"}
    # The heading, each row's machine and baseline, the note on that, and the list of topics.
    assert sum(name in part.content for part in parts) == 7


def test_the_plot_shows_what_the_table_does():
    runs = {Path("slow.json"): laptop(40), Path("_fast.json"): laptop(10)}
    case = "gemm: sum, in place"
    first, _, times, _ = room_plot.draw(room.pool(runs, case), case).axes
    assert [label.get_text().split()[0] for label in first.get_yticklabels()] == ["_fast", "slow"]
    points = [tuple(line.get_xydata()[0]) for line in times.lines]
    assert points == [(10, 0), (2.5, 0), (40, 1), (10, 1)]


def test_the_plot_replaces_only_its_own_kind(capsys):
    hand_in("run.json", laptop())
    assert main(["compare", "run.json"]) == 0
    ours = Path("compare.png").read_bytes()
    assert main(["compare", "run.json", "--case", "sum"]) == 0
    assert Path("compare.png").read_bytes() != ours
    theirs = ours.replace(b"kernel-review", b"another-tool!")
    Path("compare.png").write_bytes(theirs)
    assert main(["compare", "run.json"]) == 1
    assert "left alone" in capsys.readouterr().err
    assert Path("compare.png").read_bytes() == theirs
