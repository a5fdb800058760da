from functools import partial

import pytest

from companion.bench import gemm, results, runner
from companion.bench.cpu import CpuRig
from companion.cli import main
from companion.commands import bench


def test_a_run_is_printed_and_saved(monkeypatch, tmp_path, capsys):
    suite = {"small": partial(gemm.dense, 9, 20, 5, 1000.0)}
    monkeypatch.setitem(runner.SUITES, "gemm", lambda device: suite)
    monkeypatch.setattr(bench, "run_topics", lambda topics, _: runner._run_on(CpuRig(1), topics))
    assert main(["bench", "GEMM", "--json", str(tmp_path / "run.json")]) == 0
    assert "1000 MISSED" in capsys.readouterr().out
    run = results.load(tmp_path / "run.json")
    assert len(run.measurements[0].times_us["NumPy"]) == runner.ROUNDS
    assert {"Python", "numba", "NumPy"} <= set(run.versions)


def test_the_cpu_is_timed_in_a_child_with_its_threads_limited():
    run = runner._run_on_cpu([], threads=1)
    assert [ceilings.threads for ceilings in run.ceilings] == [1]


@pytest.mark.parametrize(
    ("name", "message"), [("work.ipynb", "left alone"), ("missing/run.json", "cannot write in")]
)
def test_a_bad_destination_is_refused_before_the_run(monkeypatch, tmp_path, capsys, name, message):
    monkeypatch.delattr(bench, "run_topics")
    (tmp_path / "work.ipynb").write_text('{"cells": []}')
    assert main(["bench", "--json", str(tmp_path / name)]) == 1
    assert message in capsys.readouterr().err
    assert (tmp_path / "work.ipynb").read_text() == '{"cells": []}'


def test_an_unknown_topic_lists_the_real_ones(capsys):
    with pytest.raises(SystemExit):
        main(["bench", "matmul"])
    assert "try wall-clock, gemm" in capsys.readouterr().err


def test_the_wall_clock_cases_name_a_missing_peer(monkeypatch, capsys):
    monkeypatch.setattr(runner.wall_clock.importlib.util, "find_spec", lambda name: None)
    assert main(["bench", "wall-clock"]) == 1
    assert "need PyTorch, which is not installed" in capsys.readouterr().err
