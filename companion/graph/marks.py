"""What a node carries for the super-kernel pass: its scope, its stream and its attributes."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any, NamedTuple

from companion.kernels import arguments

STRICT_KEY, STRICT_VALUES = "strict-scope-check", ("bypass", "abort")


class Marks(NamedTuple):
    supported: bool = True  # upstream's supportSuperKernel
    simt: bool = False  # written as many threads of one instruction, as for a GPU
    collective: bool = False  # communicates between devices, in a way that can be fused
    supports_device_tiling: bool = False
    tiling_sunk: bool = False
    reuses_binary: bool = True  # is not compiled afresh for its shapes
    scope: str | None = None
    strict: str | None = None
    stream: int = 0

    @property
    def needs_host_tiling(self) -> bool:
        return self.supports_device_tiling and not self.tiling_sunk and self.reuses_binary


UNMARKED = Marks()
ATTRIBUTES = Marks._fields[: Marks._fields.index("scope")]


def strictness(options: str) -> str | None:
    """From `key=value` pairs between colons. Upstream's other keys tune Ascend's code alone."""
    if not isinstance(options, str):
        raise TypeError(f"options is {options!r}; it must be a string, as in '{STRICT_KEY}=abort'")
    strict = None
    for pair in filter(str.strip, options.split(":")):
        key, equals, value = map(str.strip, pair.partition("="))
        if not equals or "=" in value:
            raise ValueError(f"options has {pair!r}; it must be like 'a=1:{STRICT_KEY}=abort'")
        if key.lower().replace("_", "-") == STRICT_KEY:
            if value not in STRICT_VALUES:
                raise ValueError(f"{STRICT_KEY} is {value!r}; it must be 'bypass' or 'abort'")
            strict = value
    return strict


class Marking:
    """The `with` blocks of a `Graph`. Each marks the ops that are added inside it."""

    def __init__(self) -> None:
        self._marks = UNMARKED

    def scope(self, name: str | None, options: str = "") -> AbstractContextManager[None]:
        """Ask that the ops run as one super kernel. A name may be used again; None is no scope."""
        if name is not None and not isinstance(name, str):
            raise TypeError(f"name is {name!r}; it must be a string, or None")
        return self._marked(scope=name, strict=strictness(options))

    def stream(self, number: int) -> AbstractContextManager[None]:
        """Ops of one stream run in order. Between streams, only events keep order."""
        return self._marked(stream=arguments.as_count("number", number, least=0))

    def attributes(self, **flags: bool) -> AbstractContextManager[None]:
        """Set any of the arguments of `can_join_super_kernel`."""
        for name in flags.keys() - ATTRIBUTES:
            raise TypeError(f"there is no attribute {name!r}; there are {', '.join(ATTRIBUTES)}")
        return self._marked(**{name: arguments.as_flag(name, flags[name]) for name in flags})

    @contextmanager
    def _marked(self, **changes: Any) -> Iterator[None]:
        outside, self._marks = self._marks, self._marks._replace(**changes)
        try:
            yield
        finally:
            self._marks = outside
