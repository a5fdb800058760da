"""An interrupt or a fork leaves a program right, and usable."""

import itertools
import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose

from companion import Graph
from companion.hardware.threads import run_on_threads
from tests.graph.interrupts import interrupt

# A generator that is being closed cannot pass an interrupt on.
pytestmark = pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")


@pytest.mark.parametrize("is_bound", [False, True], ids=["first call", "bound"])
def test_a_program_survives_an_interrupt_at_any_point(rng, is_bound):
    g, x = Graph(), rng.random((2, 4), np.float32)
    with g.scope("both"):
        y = g.tanh(g.input("x", x.shape)) * 3
    g.compile([y])({"x": x})
    with ThreadPoolExecutor(1) as another_thread:  # which a lock that was left held would stop
        for point in itertools.count():
            program = g.compile([y])
            call = program.bind({"x": x}) if is_bound else partial(program, {"x": x})
            if not interrupt(call, point):
                break
            x[...] = rng.random(x.shape)
            (got,) = another_thread.submit(call).result(timeout=60)
            assert_allclose(got, 3 * np.tanh(x.astype(np.float64)), rtol=1e-5)
    assert point > 10


@pytest.mark.skipif(numba.config.NUMBA_NUM_THREADS < 2, reason="there is only one thread")
def test_an_interrupt_leaves_the_thread_pool_free():
    call = partial(run_on_threads, 2, abs)
    for point in itertools.count():
        if not interrupt(call, point):
            break
        assert call()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform cannot fork")
def test_a_child_that_is_forked_while_another_thread_is_busy_runs_programs(python):
    code = """
        import os, signal, threading, time
        import numba, numpy as np
        from companion import Graph
        from companion.graph.table import JobTable
        from companion.kernels.nn.cpu import Passes
        from numba.core.compiler_lock import global_compiler_lock

        inside, x = threading.Event(), np.float32([1, -2])

        def linger():
            if threading.current_thread() is not threading.main_thread():
                inside.set()
                time.sleep(0.2)

        def lingering(method):
            return lambda *args: (linger(), method(*args))[1]

        JobTable.__init__ = lingering(JobTable.__init__)
        Passes.run = lingering(Passes.run)

        def program():
            g = Graph()
            return g.compile([g.input("x", 2) * 2])

        def child_status(busy, work):
            inside.clear()
            thread = threading.Thread(target=busy)
            thread.start()
            inside.wait()
            if (child := os.fork()) == 0:
                signal.alarm(20)
                os._exit(list(work()[0]) != [2, -4])
            thread.join()
            return os.waitpid(child, 0)[1]

        used, fresh = program(), program()
        used({"x": x})
        for call in lambda: used({"x": x}), lambda: fresh({"x": x}), used.bind({"x": x}):
            print(child_status(call, call))
        print(child_status(global_compiler_lock(linger), lambda: [numba.njit(lambda: (2, -4))()]))
    """
    assert python(code).split() == ["0"] * 4
