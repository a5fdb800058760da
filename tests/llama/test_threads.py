"""A token on many cores: one fork, even shares, and threads that rest."""

from dataclasses import replace

import numpy as np
import pytest

from companion import llama
from companion.hardware import team

TWO_LAYERS = replace(llama.SMOLLM2_SIZES, layers=2, vocabulary=3277)  # in its proportions


@pytest.mark.parametrize("quantize", [None, "q4_0"])
def test_no_thread_has_much_more_than_an_even_share_of_the_bytes(quantize):
    """A job lasts as long as its largest share, so those are added up, whoever takes them."""
    decoder = llama.Decoder(llama.seeded(TWO_LAYERS, quantize=quantize), context=256)
    (step,) = decoder.step._table.steps
    works = next(
        x.cell_contents for x in step.__closure__ if callable(x.cell_contents)
    ).__self__.works
    for threads in 8, 16:
        largest = 0
        for work in works:
            shares = team.shares_of([work], threads)
            largest += (
                work.most_threads
                * np.ptp(shares[:, team.FIRST : team.LAST + 1], 1).max()
                / work.tasks
            )
        assert largest * threads / sum(work.most_threads for work in works) < 1.15


def test_one_fork_gives_the_same_bits_with_more_threads_than_cores_and_then_they_rest(python):
    code = """
        import time, numba, numpy as np
        from companion import llama
        from companion.hardware import team

        forks, together = [], team._work_together
        team._work_together = lambda *args: (forks.append(args[2]), together(*args))
        decoder, found = llama.Decoder(llama.seeded(llama.Config(width=256, hidden=1024))), []
        for threads in 1, 3, 16:
            numba.set_num_threads(threads)
            decoder.length = 0
            for token in range(20):
                decoder.feed([token])
            found.append(decoder.logits().tobytes())
        assert len(set(found)) == 1 and forks == [3] * 20 + [16] * 20
        time.sleep(0.3)
        before = time.process_time()
        time.sleep(0.3)
        print(time.process_time() - before)
    """
    assert float(python(code, NUMBA_NUM_THREADS="16")) < 0.03
