"""When compiled code may come from the disk, tried on a scratch copy of the package."""

import pkgutil
import shutil
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest

from companion import kernels
from companion.hardware.cpu import compiled
from companion.hardware.sources import fingerprint
from companion.resources import PACKAGE
from tests.hardware.test_pruning import ENTRY, old_folder

HEADER = "from companion.hardware.cpu import compiled\n"
CALLEE = HEADER + "STEP = 1\n@compiled\ndef callee(x): return x + STEP\n"
CALLER = HEADER + "from companion import callee\n@compiled\ndef f(x): return callee.callee(x)\n"
# The result, and how many variants came from the disk.
CALL = "print(caller.f(1), sum(caller.f.stats.cache_hits.values()))\n"


@pytest.fixture
def package(tmp_path):
    """Only `hardware/`, which is quicker to import than all of it."""
    package = tmp_path / "companion"
    shutil.copytree(PACKAGE / "hardware", package / "hardware")
    shutil.copy(PACKAGE / "resources.py", package)
    for name, text in {"__init__": "", "callee": CALLEE, "caller": CALLER}.items():
        (package / f"{name}.py").write_text(text)
    return package


@pytest.fixture
def session(python, package, tmp_path):
    return lambda code: python(code, cwd=tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"))


@pytest.fixture
def call_caller(session):
    return lambda first="": session(f"from companion import callee, caller\n{first}\n{CALL}")


def test_an_edit_counts_only_where_a_kernel_can_reach_it(package, call_caller):
    assert call_caller() == "2 0"
    (package / "unrelated.py").write_text("")
    assert call_caller() == "2 1"
    (package / "callee.py").write_text(CALLEE.replace("x + STEP", "x + 4 + STEP"))
    assert call_caller() == "6 0"
    (package / "hardware" / "operators.py").write_text("")  # which no name need lead to
    assert call_caller() == "6 0"


def test_what_is_redefined_in_a_running_process_is_never_served_or_kept(package, call_caller):
    rounds = f"""
from importlib import reload
from pathlib import Path
from companion.hardware.cpu import compiled
{CALL}
reload(callee), reload(caller)
callee.STEP = 10
{CALL}
reload(callee), reload(caller)
callee.callee = compiled(lambda x: x + 20)
{CALL}
Path(callee.__file__).write_text({CALLEE.replace("x + STEP", "x + 30")!r})
reload(callee), reload(caller)"""
    assert call_caller(rounds).splitlines() == ["2 0", "11 0", "21 0", "31 0"]
    (package / "callee.py").write_text(CALLEE)
    assert call_caller() == "2 1"


def test_a_notebooks_kernel_sees_its_callees_new_code():
    names = {"__name__": "__main__", "compiled": compiled}
    for step in 1, 5:
        exec(f"@compiled\ndef callee(x): return x + {step}", names)
        exec("@compiled\ndef kernel(x): return callee(x)", names)
        assert names["kernel"](1) == 1 + step


def test_each_of_our_kernels_can_be_kept():
    """One that reached a function from outside would still run, and compile in every process."""
    modules = pkgutil.walk_packages(kernels.__path__, "companion.kernels.")
    found = [x for module in modules for x in vars(import_module(module.name)).values()]
    functions = [x.py_func for x in found if hasattr(x, "py_func")]
    assert len(functions) > 100
    assert [x for x in functions if fingerprint(x) is None] == []


def test_a_damaged_entry_is_compiled_again_and_an_abandoned_folder_goes(tmp_path, call_caller):
    call_caller()
    for entry in (tmp_path / "cache").glob("*/*"):
        entry.write_bytes(entry.read_bytes()[:-100])
    abandoned = old_folder(tmp_path / "cache" / ("0" * 24), ENTRY)
    again = f"{CALL}import importlib; importlib.reload(caller)"
    assert call_caller(again).splitlines() == ["2 0", "2 1"]
    assert not abandoned.exists()


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path, call_caller):
    (tmp_path / "cache").write_text("a file, so that not even root can make a folder here")
    assert call_caller() == "2 0"


def test_simultaneous_compiles_for_different_types(package, session, tmp_path):
    count, types = 6, ["float32", "int32", "float64"]
    definitions = [f"@compiled\ndef f{i}(x): return x[0] * {i}\n" for i in range(count)]
    (package / "many.py").write_text(HEADER + "".join(definitions))
    in_lockstep = """
        import pathlib, time, numpy as np
        from companion import many
        from companion.hardware.cache import DiskCache
        save = DiskCache.save_overload
        def save_together(cache, *args):
            pathlib.Path(f"ready-{{cache.function.__name__}}-{dtype}").touch()
            deadline = time.monotonic() + 60
            while len(list(pathlib.Path().glob(f"ready-{{cache.function.__name__}}-*"))) < 3:
                assert time.monotonic() < deadline
                time.sleep(0.001)
            save(cache, *args)
        DiskCache.save_overload = save_together
        for i in range({count}):
            getattr(many, f"f{{i}}")(np.array([3], "{dtype}"))
    """
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(session, [in_lockstep.format(dtype=dtype, count=count) for dtype in types]))
    reloaded = session(f"""
        import numpy as np
        from companion import many
        functions = [getattr(many, f"f{{i}}") for i in range({count})]
        print([int(f(np.array([3], dtype))) for f in functions for dtype in {types}])
        print(sum(sum(f.stats.cache_hits.values()) for f in functions))
    """)
    want = [3 * i for i in range(count) for _ in types]
    assert reloaded.splitlines() == [str(want), str(len(want))]


def test_closures_cached_by_different_processes_stay_apart(package, session):
    (package / "scaling.py").write_text(
        HEADER + "def by(n):\n    @compiled\n    def scale(x): return n * x\n    return scale\n"
    )
    for factor in 2, 3:
        session(f"from companion.scaling import by; by({factor})(1)")
    both = """
        import numba
        from companion.scaling import by
        double, triple = by(2), by(3)
        print(numba.njit(lambda x: (double(x), triple(x)))(5))
    """
    assert session(both) == "(10, 15)"
