"""Running a batch's threads, each as a greenlet that pauses whenever it needs memory or the others.

Threads that ask at the same place are served together, as the lanes of a warp are.
"""

import sys
from collections import defaultdict
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, NamedTuple

import numpy as np
from greenlet import getcurrent, greenlet

from companion.emulator.checking import shadow
from companion.emulator.checking.checker import Access, Checker
from companion.emulator.checking.findings import ENDLESS, Line, Where
from companion.emulator.checking.geometry import Lanes
from companion.emulator.checking.meetings import BLOCK, GRID, Meeting, Meetings, Point
from companion.emulator.checking.memory import GENERIC
from companion.emulator.python.values import Garbage, value_and_taint
from companion.hardware.limits import WARP

PAUSE_COST = 100  # against the budget, where a line of Python costs 1


class Site(NamedTuple):
    """Where a thread is. Sites sort in the order of the source."""

    position: tuple[
        tuple[int, int], ...
    ]  # a line and an instruction for each call, the kernel's first
    where: Where


class Request(NamedTuple):
    site: Site
    action: str  # "load", "store", an atomic's name, or a kind of meeting
    dtype: Any  # None for a meeting


class _OverBudget(BaseException):
    """It passes through any `except Exception` of the kernel's."""


class Threads:
    def __init__(self, checker: Checker, codes: set[CodeType], budget: int) -> None:
        """`codes` are those of the kernel's own functions."""
        self.checker, self._codes, self._budget, self._spent = checker, codes, budget, 0
        self.lane = 0  # that is running

    # What a thread calls.

    def site(self) -> Site:
        frames, frame = [], sys._getframe(1)
        while frame:
            if frame.f_code in self._codes:
                frames.append(frame)
            frame = frame.f_back
        position = tuple((frame.f_lineno, frame.f_lasti) for frame in reversed(frames))
        return Site(
            position, tuple(Line(frame.f_code.co_filename, frame.f_lineno) for frame in frames)
        )

    def pause(self, action: str, dtype: Any, *operands: Any) -> Any:
        self._spent += PAUSE_COST
        return getcurrent().parent.switch((Request(self.site(), action, dtype), operands))

    def load(self, address: int, dtype: np.dtype) -> Any:
        return self.pause("load", dtype, address)

    def store(self, address: int, dtype: np.dtype, value: Any) -> None:
        self.pause("store", dtype, address, *self.stored(value, dtype))

    def stored(self, value: Any, dtype: np.dtype) -> tuple[Any, int]:
        value, taint = value_and_taint(value)
        if not isinstance(value, int | float | np.generic):
            raise TypeError(f"an array of {dtype} cannot hold {value!r:.60}")
        return np.asarray(value).astype(dtype), taint

    def garbage(self, value: Any, taint: int) -> Any:
        def use(taint: int, purpose: str) -> None:
            self.checker.use(self.site().where, np.array([taint]), purpose)

        return Garbage(value, taint, use) if taint else value

    def report_index(self, pointer: int, axis: int, index: int, length: int) -> None:
        lanes, pointers, *rest = np.array([[self.lane], [pointer], [index], [length]])
        self.checker.check_index(self.site().where, lanes, pointers, axis, *rest)

    # What runs them.

    def _count_line(self, frame: FrameType, event: str, _: Any) -> Any:
        if event == "call" and frame.f_code not in self._codes:
            return None
        self._spent += 1
        if self._spent > self._budget and event == "line":
            raise _OverBudget(self.site().where)
        return self._count_line

    def run(self, kernel: Callable[[], Any]) -> bool:
        """One batch. Gives False if the budget ran out."""
        self._meetings, self._points = Meetings(self.checker), {}
        self._asking: dict[Request, dict[int, tuple]] = defaultdict(dict)
        self._offers: dict[int, tuple] = {}  # of the threads that wait at a meeting
        self._threads = {
            lane: greenlet(lambda _: kernel())
            for lane in np.flatnonzero(self.checker.batch.exists).tolist()
        }
        earlier = sys.gettrace()
        try:
            self._resume(dict.fromkeys(self._threads))
            while self._asking or self._meetings.waiting:
                self._serve_earliest()
        except _OverBudget as stop:
            thread = self.checker.batch.name(self.lane)
            self.checker.findings.add(
                ENDLESS, [stop.args[0]], 1,
                lambda at: f"{thread} is still going at {at}, so the launch was stopped. If that loop does end, pass a larger budget.",
            )  # fmt: skip
            return False
        finally:
            sys.settrace(earlier)
            for thread in self._threads.values():
                thread.throw()
        return True

    def _resume(self, replies: dict[int, Any]) -> None:
        earlier, ended = sys.gettrace(), []
        for self.lane, reply in replies.items():
            thread = self._threads[self.lane]
            sys.settrace(self._count_line)
            try:
                result = thread.switch(reply)
                if thread.dead and result is not None:
                    raise TypeError(
                        "a kernel cannot return a value; it stores its results in an array"
                    )
            except Exception as error:
                error.add_note(f"in {self.checker.batch.name(self.lane)}")
                raise
            finally:
                sys.settrace(earlier)
            if thread.dead:
                ended.append(self.lane)
            else:
                self._asking[result[0]][self.lane] = result[1]
        self._meetings.exit(np.array(ended, int))

    def _serve_earliest(self) -> None:
        """Serving the earliest site first lets threads meet again after an `if`. But a loop on an
        atomic may be waiting for another thread, so with an atomic, all are served.
        """
        if not self._asking:
            for meeting in self._meetings.open() or self._meetings.force():
                self._meet(meeting)
            return
        earliest = min(self._asking, key=lambda request: request.site)
        is_atomic = earliest.action not in ("load", "store") and earliest.dtype is not None
        for request in list(self._asking) if is_atomic else [earliest]:
            operands = dict(sorted(self._asking.pop(request).items()))
            if request.dtype is None:
                self._wait(request, operands)
            else:
                self._access(request, np.array([*operands]), *zip(*operands.values(), strict=True))

    def _wait(self, request: Request, operands: dict[int, tuple]) -> None:
        point = self._points.setdefault(
            request, Point(request.action, request.site.where, request.site)
        )
        self._offers |= operands
        masks = (
            None
            if point.kind in (BLOCK, GRID)
            else np.array([x[0] for x in operands.values()], np.uint32)
        )
        self._meetings.wait(point, np.array([*operands]), masks)
        self._meet(self._meetings.open_kind(point.kind))

    def _meet(self, meeting: Meeting) -> None:
        """Each thread gets what all who met it offered, by their places in its warp or block."""
        if not meeting:
            return
        lanes = np.sort(np.concatenate([lanes for _, lanes in meeting]))
        is_barrier = meeting[0][0].kind in (BLOCK, GRID)
        if not is_barrier:
            self._meetings.sync_warps(Lanes(lanes), self._meetings.masks[lanes])
        width, groups, replies = (
            self.checker.geometry.padded if is_barrier else WARP,
            defaultdict(dict),
            {},
        )
        for lane in lanes.tolist():
            mask, offer = self._offers.pop(lane)
            replies[lane] = groups[lane // width, mask]
            replies[lane][lane % width] = offer
        self._resume(replies)

    def _access(
        self,
        request: Request,
        lanes: np.ndarray,
        addresses: tuple,
        values: tuple = (),
        taints: tuple = (),
        swaps: tuple = (),
    ) -> None:
        (site, action, dtype), checker = request, self.checker
        kind = {"load": shadow.READ, "store": shadow.WRITE}.get(action, shadow.OBSERVING_ATOMIC)
        access = Access(site.where, kind, GENERIC, lanes, np.array(addresses), dtype.itemsize)
        marks = np.array(taints, np.uint8)[:, None] if any(taints) else None
        for point in self._meetings.waiting if action != "load" else ():
            if site.position > point.owner.position:
                self._meetings.skip(point, lanes)
        if action == "store":
            checker.store(access, np.array(values, dtype)[:, None].view(np.uint8), marks)
            self._resume(dict.fromkeys(lanes.tolist()))
            return
        if action == "load":
            data, marks = checker.load(access)
        else:
            bits = f"u{dtype.itemsize}"
            given = (
                np.array(x, dtype).view(bits).astype(np.int64)[:, None] for x in (values, swaps)
            )
            olds, marks = checker.update(access, action, *given, marks)
            data = olds.astype(bits)
        found = data.view(dtype)[:, 0]
        found = found.astype(np.int64) if dtype.kind == "i" else found  # as numba's arithmetic does
        replies = found if marks is None else map(self.garbage, found, marks[:, 0])
        self._resume(dict(zip(lanes.tolist(), replies, strict=True)))
