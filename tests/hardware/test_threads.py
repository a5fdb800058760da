import os

import pytest

PRODUCT = """
    import numpy as np
    from companion import gemm
    a = np.ones((300, 300), np.float32)
    def is_right(_=None):
        return bool((gemm(a, a) == 300).all())
"""


def test_calls_from_several_threads_do_not_abort_the_portable_pool(python):
    code = """
    from concurrent.futures import ThreadPoolExecutor
    print(all(ThreadPoolExecutor(4).map(is_right, range(100))))
    """
    variables = {"NUMBA_THREADING_LAYER": "workqueue", "NUMBA_NUM_THREADS": "3"}
    assert python(PRODUCT + code, **variables) == "True"


@pytest.mark.skipif(not hasattr(os, "fork"), reason="this platform cannot fork")
def test_a_forked_child_can_still_multiply(python):
    code = """
    import os
    is_right()
    if os.fork() == 0:
        os._exit(0 if is_right() else 1)
    print(os.wait()[1])
    """
    assert python(PRODUCT + code, NUMBA_NUM_THREADS="2") == "0"
