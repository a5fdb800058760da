import sys

import pytest

from companion.cli import main
from companion.commands import self_test
from companion.hardware import cache, cuda
from tests import lab

needs_numba_cuda = pytest.mark.skipif(
    not cuda.CAN_COMPILE, reason="NVIDIA has no compiler for this machine"
)


def test_a_sound_set_up_is_ready(capsys):
    assert main(["doctor"]) == 0
    report = capsys.readouterr().out
    assert "ok      gemm, CPU, bfloat16" in report
    assert (cuda.why_no_gpu() or "is usable") in report


def test_each_fault_is_named_with_its_fix(monkeypatch, capsys, tmp_path):
    def gemm_alone(rig, every_check=self_test.kernel_checks):
        return {name: check for name, check in every_check(rig).items() if "gemm" in name}

    (tmp_path / "file").touch()
    monkeypatch.setitem(sys.modules, "jupyterlab.labapp", None)
    monkeypatch.setitem(sys.modules, "companion.bench.gpu", None)
    monkeypatch.setattr(cuda, "why_no_gpu", lambda: None)
    monkeypatch.setattr(cache, "FOLDER", tmp_path / "file/cache")
    monkeypatch.setattr(self_test, "gemm", lambda *args, **options: None)
    monkeypatch.setattr(self_test, "simulate", lambda *args: None)
    monkeypatch.setattr(self_test, "kernel_checks", gemm_alone)
    assert main(["doctor"]) == 1
    report = capsys.readouterr().out
    assert "FAILED  JupyterLab: cannot import jupyterlab" in report
    assert "Fix: Set NUMBA_CACHE_DIR" in report
    assert "FAILED  exercises: a kernel did not run" in report
    assert "FAILED  gemm, CPU, float32: tuned gives a wrong result" in report
    assert "FAILED  GPU: " in report
    assert report.count("Fix: ") == report.count("FAILED")


@pytest.mark.parametrize(
    ("package", "error"),
    [
        ("numpy", "ImportError"),
        ("ml_dtypes", "ValueError"),
        ("numba", "OSError"),
        pytest.param("cuda", "AttributeError", marks=needs_numba_cuda),
    ],
)
def test_a_broken_package_is_named_with_its_fix(package, error, tmp_path):
    (tmp_path / f"{package}.py").write_text(f"raise {error}('{package} is damaged')")
    (tmp_path / "jupyterlab.py").write_text("raise SyntaxError('so is Lab')")
    status, said = lab.kernel_review("doctor", PYTHONPATH=str(tmp_path))
    assert status == 1 and "Traceback" not in said
    assert f"{error}: {package} is damaged\n        Fix: " in said
    assert "so is Lab\n        Fix: " in said


def test_another_command_names_a_broken_package_too(tmp_path):
    (tmp_path / "numpy.py").write_text("raise ImportError('numpy is damaged')")
    status, said = lab.kernel_review("bench", PYTHONPATH=str(tmp_path))
    assert status == 1 and "numpy is damaged\nFix: " in said and "Traceback" not in said


@needs_numba_cuda
@pytest.mark.parametrize(
    ("driver", "reason"),
    [
        ((12, 4), "supports CUDA 12.4, and the installed packages need CUDA 13"),
        ((13, 0), "the NVIDIA driver failed (LookupError: no such function)"),
    ],
)
def test_a_driver_that_cannot_make_a_context_is_explained(monkeypatch, driver, reason):
    def make_context():
        raise LookupError("no such\nfunction")

    monkeypatch.setattr(cuda.cuda, "is_available", lambda: True)
    monkeypatch.setattr(cuda.cuda.cudadrv.driver, "get_version", lambda: driver)
    monkeypatch.setattr(cuda, "compute_capability", make_context)
    assert reason in cuda.why_no_gpu()
