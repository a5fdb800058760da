"""The five changes of the course, as switches. None of them alters a result beyond rounding."""

from dataclasses import dataclass

from companion.graph import PATTERNS, Pattern
from companion.graph.patterns import MATMUL_SET_ROWS, ROPE_SET_ROWS
from companion.kernels import arguments

SEPARATE, SUPER_KERNEL, REPLAY = "separate", "super kernel", "CUDA graph"


@dataclass(frozen=True)
class Changes:
    strided_writes: bool = True  # new keys and values go straight into their band of the cache
    elided_counts: bool = True  # counting tokens, for the penalty, keeps no hit counts
    launch_rule: bool = True  # the search for the best logit has the merged block shapes, on a GPU
    fusion: bool = True
    launches: str | None = None  # of a token's ops; None is the fastest way on the device

    def __post_init__(self) -> None:
        for name in "strided_writes", "elided_counts", "launch_rule", "fusion":
            arguments.as_flag(name, getattr(self, name))
        if self.launches is not None:
            ways = dict.fromkeys([SEPARATE, SUPER_KERNEL, REPLAY])
            arguments.choose("launches", self.launches, ways)

    def launches_on(self, device: str) -> str:
        if (self.launches, device) == (REPLAY, "cpu"):
            raise ValueError(f"launches is {REPLAY!r}; it needs device='gpu'")
        return self.launches or (SUPER_KERNEL if device == "cpu" else REPLAY)

    @property
    def patterns(self) -> list[Pattern]:
        others = [each for each in PATTERNS if each is not ROPE_SET_ROWS]
        return [ROPE_SET_ROWS, MATMUL_SET_ROWS] * self.strided_writes + others * self.fusion

    @property
    def scatter_strategy(self) -> str:
        return "merged" if self.elided_counts else "before"

    def reduce_strategy(self, device: str) -> str:
        """A CPU has no blocks. There, the historical strategies are only a slow model of a GPU."""
        return "tuned" if device == "cpu" else "merged" if self.launch_rule else "before"
