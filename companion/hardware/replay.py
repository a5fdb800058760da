"""A plan: one call's work on the GPU, with each address as an offset into one of its arrays.

A plan's bases are the addresses of the call's arrays, then of its new results, and last of its
scratch memory, which is one allocation.
"""

from collections.abc import Callable
from ctypes import addressof, c_int32, sizeof
from typing import Any

from companion.hardware import driver
from companion.hardware.device import DeviceView, address_of, maker_like, view_of
from companion.hardware.journal import Journal, keeping
from companion.hardware.launch import Launch
from companion.hardware.plan_keys import ALIGNMENT, Arguments, extent
from companion.hardware.threads import Turns

MOST_STEPS = 4096
SCRATCH = -1

Step = Callable[[list[int], int], bool | None]  # given bases and a stream; True abandons the plan


class Plan(Journal):
    """It is written as the first call runs, and serves the calls after it."""

    def __init__(self, given: Arguments) -> None:
        (self._place,) = given.places
        self._turns = Turns()  # a launch's words serve one call at a time
        self._steps: list[Step] = []
        self._makers: list[tuple[int, Callable[[Any], Any]]] = []
        self._scratch_bytes = self._scratch_in_use = 0
        self._is_whole = True
        self._result: Any = None
        self._arrays = [*given.arrays]
        # (The addresses that it spans, its base's number, and what that base is in this call.)
        self._regions = [
            (range(address + span.start, address + span.stop), base, address)
            for base, (address, span) in enumerate(zip(given.addresses, given.extents, strict=True))
        ]

    def _relative(self, address: int) -> tuple[int, int] | None:
        """The latest region wins, because freed scratch memory is handed out again."""
        for addresses, base, origin in reversed(self._regions):
            if address in addresses:
                return base, address - origin
        return None

    def _add(self, step: Step) -> None:
        self._is_whole &= len(self._steps) < MOST_STEPS
        if self._is_whole:
            self._steps.append(step)

    def spoil(self) -> None:
        self._is_whole = False

    def opened(self, device: int, stream: int) -> Callable[[], None]:
        self._is_whole &= (device, stream) == self._place
        in_use = self._scratch_in_use
        return lambda: setattr(self, "_scratch_in_use", in_use)

    def made(self, array: Any, like: DeviceView) -> None:
        new = view_of(array)
        starts = [origin for _, base, origin in self._regions if base != SCRATCH]
        if not new.size or like.address not in starts:
            return self.spoil()
        source = starts.index(like.address)
        self._makers.append((source, maker_like(self._arrays[source], new.shape, new.dtype)))
        size = extent(new.shape, new.strides, 1, new.itemsize).stop
        self._regions.append((range(new.address, new.address + size), len(starts), new.address))
        self._arrays.append(array)

    def allocated(self, address: int, size: int) -> None:
        origin = address - self._scratch_in_use
        self._regions.append((range(address, address + size), SCRATCH, origin))
        self._scratch_in_use += size + -size % ALIGNMENT
        self._scratch_bytes = max(self._scratch_bytes, self._scratch_in_use)

    def launched(self, launch: Launch) -> None:
        words = launch.words
        found = ((place, self._relative(words[place])) for place in launch.address_places)
        moves = [(place, *relative) for place, relative in found if relative]

        def step(bases: list[int], stream: int) -> None:
            for place, base, offset in moves:
                words[place] = bases[base] + offset
            launch.start(stream)

        self._add(step)

    def zeroed(self, address: int, size: int) -> None:
        if not (relative := self._relative(address)):
            return self.spoil()
        base, offset = relative
        self._add(lambda bases, stream: driver.zero(bases[base] + offset, size, stream))

    def read_flag(self, address: int, value: int) -> None:
        if not (relative := self._relative(address)):
            return self.spoil()
        (base, offset), flag = relative, c_int32()

        def differs(bases: list[int], stream: int) -> bool:
            driver.read(addressof(flag), bases[base] + offset, sizeof(flag), stream)
            return flag.value != value

        self._add(differs)

    def finish(self, result: Any) -> "Plan | None":
        """It lets go of the first call's arrays. None, if the call cannot be repeated."""
        numbers = {id(array): number for number, array in enumerate(self._arrays)}
        is_several = type(result) is tuple
        found = [numbers.get(id(x)) for x in (result if is_several else [result])]
        self._result, self._arrays, self._regions = found if is_several else found[0], [], []
        return self if self._is_whole and None not in found else None

    def _is_stopped(self, bases: list[int], stream: int) -> bool:
        """Take each step, until one asks to stop."""
        for step in self._steps:  # noqa: SIM110, because a generator would cost a microsecond
            if step(bases, stream):
                return True
        return False

    def run(self, given: Arguments) -> Any:
        """The call's result. None if a flag differs from the first call's, so the plan is wrong."""
        ((device, stream),), arrays, bases = given.places, given.arrays[:], given.addresses[:]
        for source, make in self._makers:
            arrays.append(make(arrays[source]))
            bases.append(address_of(arrays[-1]))
        driver.call("cuCtxPushCurrent", driver.context(device))
        scratch = 0
        try:
            if self._scratch_bytes:
                bases.append(scratch := driver.allocate(self._scratch_bytes, device, stream))
            if self._turns.take(self._is_stopped, bases, stream):
                return None
        finally:
            if scratch:
                driver.free(scratch, device, stream)
            driver.api.cuCtxPopCurrent()
        if type(self._result) is int:
            return arrays[self._result]
        return tuple(arrays[number] for number in self._result)


def record(call: Callable[[], Any], given: Arguments) -> tuple[Any, Plan | None]:
    with keeping(plan := Plan(given)):
        result = call()
    return result, plan.finish(result)
