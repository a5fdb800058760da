"""Part II runs with no compiler and no GPU, from PTX and recordings that are not stale."""

import importlib
import os
import subprocess
import sysconfig
import venv
from pathlib import Path

import pytest

from companion.course import recording, shipping
from companion.emulator.compilers import shipped
from companion.resources import PACKAGE

each_lesson = pytest.mark.parametrize("lesson", shipping.LESSONS)
RECORDED = sorted(path.parent.name for path in PACKAGE.glob("course/*/on_a_gpu.py"))
COMPILERS = "nvidia", "cuda", "numba_cuda", "_numba_cuda", "triton"


@each_lesson
def test_the_shipped_ptx_is_of_todays_sources(lesson):
    have = {path.stem for path in (shipped.FOLDER / lesson).glob("*.ptx")}
    assert have == set(shipping.needed(lesson)), "run python -m companion.course.shipping"


def test_the_shipped_ptx_names_no_folder_of_its_makers():
    for path in shipped.files().values():
        assert '"/' not in path.read_text("utf-8")
        assert shipped.Compiled.read(path).registers


@pytest.mark.parametrize("lesson", RECORDED)
def test_the_recording_is_of_todays_sources(lesson):
    cells = importlib.import_module(f"companion.course.{lesson}.on_a_gpu").SOURCES
    assert recording.recorded(lesson)["sources"] == recording.sources_digest(cells)


@pytest.mark.slow
def test_part_two_runs_and_can_be_passed_as_on_a_mac(tmp_path):
    """Its lessons, widgets and checks, in a copy of this environment without any compiler."""
    venv.create(tmp_path, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": str(tmp_path)}))
    for entry in Path(sysconfig.get_path("purelib")).iterdir():
        if not entry.name.startswith(COMPILERS):
            (packages / entry.name).symlink_to(entry)
    python = tmp_path / "bin" / "python"
    check = "from companion.hardware import cuda; assert not cuda.CAN_COMPILE"
    subprocess.run([python, "-c", check], check=True)
    chosen = "races or traffic or offsets or quant or attention or explore_lookup"
    chosen += " or explore_tiles or explore_fragments or explore_range or second"
    command = [python, "-m", "pytest", "-q", "-n", "0", "tests/course", "-k", chosen]
    inside = os.environ | {"VIRTUAL_ENV": str(tmp_path)}  # or IPython adds the other's packages
    done = subprocess.run(command, cwd=PACKAGE.parent, env=inside, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
