"""What importing and installing the package promise."""

import ast
import os
import re
import shutil
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import packages_distributions

import pytest

import companion
from companion.resources import NOTEBOOKS, PACKAGE

UV = os.environ.get("UV") or shutil.which("uv")  # `uv run` sets the variable


def test_the_kernels_load_no_plotting_and_no_cuda(python):
    heavy = ("matplotlib", "ipywidgets", "numba.cuda", "cuda", "torch")
    code = f"import sys; from companion import *; print([m for m in {heavy} if m in sys.modules])"
    assert python(code) == "[]"


def test_what_a_server_and_its_commands_import_needs_no_numpy(python):
    code = """
        import sys
        import companion.cli, companion.save_hook
        from companion.commands import doctor, progress, start
        print("numpy" in sys.modules)
    """
    assert python(code) == "False"


def test_names_and_layers_load_on_first_use(python):
    code = """
        import companion
        assert set(companion.__all__) <= set(dir(companion))
        assert companion.graph.Graph is companion.Graph
        assert not hasattr(companion, "gem")
    """
    python(code)


def imports(file):
    nodes = ast.walk(ast.parse(file.read_text("utf-8")))
    return [node for node in nodes if isinstance(node, ast.Import | ast.ImportFrom)]


def test_type_checkers_see_the_names_that_programs_get():
    declared = {
        alias.name: getattr(__import__(node.module, fromlist=[alias.name]), alias.name)
        for node in imports(PACKAGE / "__init__.py")
        if node.module.startswith("companion")
        for alias in node.names
    }
    assert declared == {name: getattr(companion, name) for name in companion.__all__}


def test_all_that_is_imported_is_declared():
    def normal(requirement):
        return re.match(r"[\w.-]+", requirement)[0].lower().replace("_", "-")

    root = PACKAGE.parent
    project = tomllib.loads((root / "pyproject.toml").read_text("utf-8"))["project"]
    lists = [project["dependencies"], *project["optional-dependencies"].values()]
    declared = {normal(requirement) for requirements in lists for requirement in requirements}
    folders = "companion", "hub", "site", "notebooks/src"
    files = [file for folder in folders for file in (root / folder).rglob("*.py")]
    ours = {"companion", *(file.stem for file in files if PACKAGE not in file.parents)}
    owners, undeclared = packages_distributions(), set()
    for node in (node for file in files for node in imports(file)):
        for alias in node.names:
            top, *rest = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
            # NVIDIA's packages share the name `cuda`.
            names = [f"cuda-{rest[0]}"] if top == "cuda" else owners.get(top, [top])
            if top not in ours | sys.stdlib_module_names and not declared & {*map(normal, names)}:
                undeclared.add(names[0])
    assert undeclared <= {"cupy", "torch"}  # peers, which only making a GPU's recording needs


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
    assert any(tmp_path.glob("site/*.data/data/etc/jupyter/jupyter_server_config.d/*.json"))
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
