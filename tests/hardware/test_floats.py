import pytest


@pytest.mark.parametrize("processor", ["generic", ""], ids=["no F16C", "this one"])
def test_16_bit_conversions_match_numpy(python, processor):
    code = """
        import numba, numpy as np
        from numpy.testing import assert_array_equal
        from companion.hardware.floats import BITS_TYPES, narrow, widen

        @numba.njit
        def convert(bits, singles):
            return [widen(x) for x in bits], [narrow(x, bits) for x in singles]

        for dtype, bits_type in BITS_TYPES.items():
            bits = np.arange(65536).astype(bits_type)
            exact = bits.view(dtype).astype(np.float32)
            with np.errstate(all="ignore"):
                ties = exact[:-1] / 2 + exact[1:] / 2
                anything = np.random.default_rng(0).integers(2**32, size=200_000).astype("u4")
                singles = np.concatenate([exact, ties, np.nextafter(ties, 0), anything.view("f4")])
                wide, narrowed = convert(bits, singles)
                narrowed = np.array(narrowed, bits_type).view(dtype)
                assert_array_equal(np.float32(wide), exact)
                assert_array_equal(narrowed.astype("f4"), singles.astype(dtype).astype("f4"))
        print("exact")
    """
    assert python(code, **({"NUMBA_CPU_NAME": processor} if processor else {})) == "exact"
