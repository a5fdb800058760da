"""Numba's two cache traps, tried on a scratch copy of the package."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from companion.resources import PACKAGE

HEADER = "from companion.hardware.cpu import compiled\n"


@pytest.fixture
def package(tmp_path):
    return shutil.copytree(PACKAGE, tmp_path / "companion", ignore=shutil.ignore_patterns("__py*"))


@pytest.fixture
def session(python, package, tmp_path):
    return lambda code: python(code, cwd=tmp_path, NUMBA_CACHE_DIR=str(tmp_path / "cache"))


@pytest.fixture
def call_caller(package, session):
    """Gives the result, and how many variants came from the disk."""
    (package / "callee.py").write_text(HEADER + "@compiled\ndef callee(x): return x + 1\n")
    (package / "caller.py").write_text(
        HEADER + "from companion.callee import callee\n@compiled\ndef f(x): return callee(x)\n"
    )
    code = "from companion.caller import f; print(f(1), sum(f.stats.cache_hits.values()))"
    return lambda: session(code)


def test_an_edit_to_a_callee_is_noticed(package, call_caller):
    assert [call_caller(), call_caller()] == ["2 0", "2 1"]
    (package / "callee.py").write_text(HEADER + "@compiled\ndef callee(x): return x + 5\n")
    assert call_caller() == "6 0"


def test_a_damaged_entry_is_compiled_again(tmp_path, call_caller):
    call_caller()
    for entry in (tmp_path / "cache").glob("*/*"):
        entry.write_bytes(entry.read_bytes()[:-100])
    assert [call_caller(), call_caller()] == ["2 0", "2 1"]


def test_a_cache_that_cannot_be_written_costs_only_time(tmp_path, call_caller):
    (tmp_path / "cache").write_text("a file, so that not even root can make a folder here")
    assert [call_caller(), call_caller()] == ["2 0", "2 0"]


def test_simultaneous_compiles_for_different_types(package, session, tmp_path):
    count, types = 20, ["float32", "int32", "float64"]
    definitions = [f"@compiled\ndef f{i}(x): return x[0] * {i}\n" for i in range(count)]
    (package / "many.py").write_text(HEADER + "".join(definitions))
    in_lockstep = """
        import pathlib, time, numpy as np
        from companion import many
        from companion.hardware.cache import DiskCache
        save = DiskCache.save_overload
        def save_together(cache, *args):
            pathlib.Path(f"ready-{{cache.name}}-{dtype}").touch()
            deadline = time.monotonic() + 60
            while len(list(pathlib.Path().glob(f"ready-{{cache.name}}-*"))) < 3:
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
