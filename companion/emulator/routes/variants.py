"""What numba's and Triton's kernels share: they are compiled once their arguments are known."""

from typing import Any

from companion.emulator.kernel import Kernel


class Variants:
    """What it says of registers and PTX is for the arguments of its latest launch."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.variants: dict[Any, Kernel] = {}
        self.latest: Kernel | None = None
        self.dynamic_shared_bytes = 0

    def __repr__(self) -> str:
        return f"<kernel {self.name}>"

    def _compiled(self) -> Kernel:
        if self.latest is None:
            raise ValueError(f"{self.name} is compiled for its arguments, so launch it once first")
        return self.latest

    @property
    def ptx(self) -> str:
        return self._compiled().ptx

    @property
    def registers(self) -> int:
        return self._compiled().registers

    def occupancy(self, block: Any, shared_bytes: int | None = None) -> float:
        dynamic = self.dynamic_shared_bytes if shared_bytes is None else shared_bytes
        return self._compiled().occupancy(block, dynamic)
