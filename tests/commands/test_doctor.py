import sys

from companion.cli import main
from companion.commands import doctor
from companion.hardware.cuda import why_no_gpu


def test_a_sound_set_up_is_ready(capsys):
    assert main(["doctor"]) == 0
    report = capsys.readouterr().out
    assert "ok      gemm, CPU, bfloat16" in report
    assert (why_no_gpu() or "is usable") in report


def test_each_fault_is_named_with_its_fix(monkeypatch, capsys):
    monkeypatch.setitem(sys.modules, "jupyterlab", None)
    monkeypatch.setattr(doctor, "gemm", lambda *args, **options: None)
    assert main(["doctor"]) == 1
    report = capsys.readouterr().out
    assert "FAILED  packages: import of jupyterlab" in report
    assert "FAILED  gemm, CPU, float32: tuned gives a wrong result" in report
    assert report.count("Fix: ") == report.count("FAILED")
