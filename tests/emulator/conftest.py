import pytest

from companion.emulator import load
from companion.emulator.compilers.nvidia import has_compiler


@pytest.fixture(scope="session")
def cpp():
    """`load`, for a test that needs NVIDIA's compiler."""
    if not has_compiler():
        pytest.skip("NVIDIA's compiler has no wheels for this platform")
    return load
