"""What importing and installing the package promise."""

import os
import shutil
import subprocess
import zipfile

import pytest

from companion.resources import NOTEBOOKS, PACKAGE

UV = os.environ.get("UV") or shutil.which("uv")  # `uv run` sets the variable


def test_import_is_light(python):
    heavy = ("matplotlib", "ipywidgets", "numba.cuda", "cuda", "torch")
    assert python(f"import sys, companion; print([m for m in {heavy} if m in sys.modules])") == "[]"


def test_all_but_the_course_needs_only_numpy_numba_and_ml_dtypes(python):
    code = """
        import sys
        absent = "matplotlib ipywidgets IPython jupyterlab cloudpickle psutil threadpoolctl"
        sys.modules.update(dict.fromkeys(absent.split()))
        import companion.cli, companion.bench.gpu
        print(companion.gemm([[2]], [[3]]))
    """
    assert python(code) == "[[6.]]"


def test_only_hardware_imports_numba_cuda():
    spellings = ("from numba import cuda", "import numba.cuda", "from numba.cuda")
    files = [x for x in PACKAGE.rglob("*.py") if any(s in x.read_text("utf-8") for s in spellings)]
    assert files == [PACKAGE / "hardware" / "cuda.py"]


@pytest.mark.skipif(not UV, reason="building the wheel needs uv")
def test_a_wheel_runs_the_course_with_its_data(python, tmp_path):
    subprocess.run([UV, "build", "-q", "--wheel", "-o", tmp_path, PACKAGE.parent], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    code = """
        from companion import cli, resources
        from companion.bench.results import recorded
        from companion.course import strided_gemm
        assert "site" in resources.DATA.parts
        assert recorded("gemm").measurements and "5976" in repr(strided_gemm.review())
        exit(cli.main(["start", "lessons", "--copy-only"]))
    """
    python(code, cwd=tmp_path, PYTHONPATH=str(tmp_path / "site"))
    copied = {
        path.relative_to(tmp_path / "lessons") for path in tmp_path.glob("lessons/**/*.ipynb")
    }
    shipped = [*NOTEBOOKS.glob("*.ipynb"), *NOTEBOOKS.glob("solutions/*.ipynb")]
    assert copied == {path.relative_to(NOTEBOOKS) for path in shipped}
