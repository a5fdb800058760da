import numpy as np

from companion.hardware.timing import Ratio, alternate, format_time


def test_the_interval_holds_the_true_ratio_19_times_in_20(rng):
    trials = [Ratio.of(2 * rng.lognormal(size=21), rng.lognormal(size=21)) for _ in range(1000)]
    assert 0.95 <= np.mean([ratio.low <= 2 <= ratio.high for ratio in trials]) < 0.995


def test_a_slow_spell_that_hits_both_cancels():
    ratio = Ratio.of([2, 2, 20, 20, 2, 2, 2], [1, 1, 10, 10, 1, 1, 1])
    assert (ratio, ratio.within_noise) == (Ratio(2, 2, 2), False)


def test_contenders_take_turns_in_both_orders():
    clock = iter(range(4))
    assert alternate({"a": clock.__next__, "b": clock.__next__}, 2) == {"a": [0, 3], "b": [1, 2]}


def test_times_have_three_figures_and_no_exponent():
    texts = [format_time(time) for time in (4.321, 999.7, 2.5e6)]
    assert texts == ["4.32 µs", "1 ms", "2.5 s"]
