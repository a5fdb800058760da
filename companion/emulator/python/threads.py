"""Running a batch's threads, each as a greenlet that pauses whenever it needs memory or the others.

Threads that ask at the same place are served together, as the lanes of a warp are.
"""

import sys
from collections import defaultdict
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from types import CodeType, FrameType
from typing import Any

import numpy as np
from greenlet import getcurrent, greenlet

from companion.emulator.checking import stories
from companion.emulator.checking.access import OBSERVING_ATOMIC, READ, WRITE
from companion.emulator.checking.checker import Checker
from companion.emulator.checking.findings import ENDLESS, Line, Where
from companion.emulator.checking.geometry import Lanes
from companion.emulator.checking.meetings import BARRIERS, Meeting, Meetings, Point
from companion.emulator.python.flow import Codes, Flow
from companion.emulator.python.requests import Meet, Offer, Operands, Site, Touch, serve
from companion.emulator.python.values import Garbage, value_and_taint
from companion.hardware.limits import WARP

# Against the budget: each takes about as long as this many instructions of a warp.
LINE_COST, PAUSE_COST = 10, 1000


class _OverBudget(BaseException):
    """It passes through any `except Exception` of the kernel's."""

    def __init__(self, where: Where) -> None:
        self.where = where


def _stored(value: Any, dtype: np.dtype) -> tuple[np.ndarray, int]:
    value, taint = value_and_taint(value)
    if not isinstance(value, int | float | np.generic):
        raise TypeError(f"an array of {dtype} cannot hold {value!r:.60}")
    return np.asarray(value).astype(dtype), taint


class Threads:
    def __init__(self, checker: Checker, budget: int) -> None:
        self.checker, self._budget, self._spent = checker, budget, 0
        self.codes = Codes()
        self.lane = 0  # that is running

    # What a thread calls.

    def site(self) -> Site:
        frames = []
        frame: FrameType | None = sys._getframe(1)
        while frame:
            if frame.f_code in self.codes:
                frames.append(frame)
            frame = frame.f_back
        position = tuple((frame.f_lineno, self.codes.offset_of(frame)) for frame in frames[::-1])
        where = tuple(Line(frame.f_code.co_filename, frame.f_lineno) for frame in frames)
        return Site(position, where)

    def _pause(self, request: Touch | Meet, operands: Operands | Offer) -> Any:
        self._spent += PAUSE_COST
        return getcurrent().parent.switch((request, operands))

    def load(self, address: int, dtype: np.dtype) -> Any:
        return self._pause(Touch(self.site(), READ, dtype), Operands(address))

    def store(self, address: int, dtype: np.dtype, value: Any) -> None:
        held, taint = _stored(value, dtype)
        self._pause(Touch(self.site(), WRITE, dtype), Operands(address, held, taint))

    def update(self, address: int, dtype: np.dtype, operation: int, value: Any, swap: Any) -> Any:
        (held, taint), (held_swap, _) = _stored(value, dtype), _stored(swap, dtype)
        touch = Touch(self.site(), OBSERVING_ATOMIC, dtype, operation)
        return self._pause(touch, Operands(address, held, taint, held_swap))

    def meet(self, kind: str, mask: int, value: Any) -> dict[int, Any]:
        """What each thread that came has offered, by its place in its warp or block."""
        return self._pause(Meet(self.site(), kind), Offer(mask, value))

    def garbage(self, value: Any, taint: int) -> Any:
        def use(taint: int, purpose: str) -> None:
            self.checker.origins.use(self.site().where, np.array([taint]), purpose)

        return Garbage(value, taint, use) if taint else value

    def report_index(self, pointer: int, axis: int, index: int, length: int) -> None:
        lanes, pointers, indices, lengths = np.array([[self.lane], [pointer], [index], [length]])
        self.checker.strays.check_index(self.site().where, lanes, pointers, axis, indices, lengths)

    # What runs them.

    def _count_line(self, frame: FrameType, event: str, _: Any) -> Any:
        if event == "call" and frame.f_code not in self.codes:
            return None
        self._spent += LINE_COST
        if event == "line" and frame.f_code is self._code:
            self._trails[self.lane].add(frame.f_lasti)
        if self._spent > self._budget and event == "line":
            raise _OverBudget(self.site().where)
        return self._count_line

    def run(self, kernel: Callable[[], Any], code: CodeType) -> bool:
        """One batch. Gives False if the budget ran out."""
        self._meetings = Meetings(self.checker)
        self._points: dict[Meet, Point] = {}
        self._sites: dict[Point, Site] = {}
        self._asking: dict[Touch | Meet, dict[int, Any]] = defaultdict(dict)  # operands, by lane
        self._offers: dict[int, Offer] = {}  # of the threads that wait at a meeting
        lanes = np.flatnonzero(self.checker.batch.exists).tolist()
        self._code, self._flow = code, Flow(code)
        self._trails: dict[int, set[int]] = defaultdict(set)  # by lane, the lines run, as offsets
        self._ended_via: dict[int, set[int]] = defaultdict(set)  # by offset, lanes that have ended
        self._threads = {lane: greenlet(lambda _: kernel()) for lane in lanes}
        for thread in self._threads.values():
            thread.gr_context = copy_context()  # which holds `np.errstate`
        earlier = sys.gettrace()
        try:
            self._resume(dict.fromkeys(lanes))
            while self._asking or self._meetings.waiting:
                self._serve_earliest()
        except _OverBudget as stop:
            tell = partial(stories.endless, self.checker.batch.name(self.lane), self._budget)
            self.checker.findings.add(ENDLESS, [stop.where], 1, tell)
            return False
        finally:
            sys.settrace(earlier)
            for thread in self._threads.values():
                thread.throw()
        return True

    def _run_thread(self, lane: int, reply: Any) -> tuple[Touch | Meet, Any] | None:
        """Up to its next request, or to its end."""
        self.lane, thread, earlier = lane, self._threads[lane], sys.gettrace()
        sys.settrace(self._count_line)
        try:
            result = thread.switch(reply)
            if thread.dead and result is not None:
                raise TypeError("a kernel cannot return a value; it stores its results in an array")
        except Exception as error:
            error.add_note(f"in {self.checker.batch.name(lane)}")
            raise
        finally:
            sys.settrace(earlier)
        return result

    def _resume(self, replies: dict[int, Any]) -> None:
        ended = []
        for lane, reply in replies.items():
            if asked := self._run_thread(lane, reply):
                request, operands = asked
                self._asking[request][lane] = operands
            else:
                ended.append(lane)
                for offset in self._trails.pop(lane, ()):
                    self._ended_via[offset].add(lane)
        if ended:
            self._meetings.exit(np.array(ended))

    def _serve_earliest(self) -> None:
        """Serving the earliest site first lets threads meet again after an `if`.

        But a loop on an atomic may be waiting for another thread, so with an atomic all are served.
        """
        if not self._asking:
            self._note_skips()
            for meeting in self._meetings.open() or [self._meetings.force()]:
                self._meet(meeting)
            return
        earliest = min(self._asking, key=lambda request: request.site)
        is_atomic = earliest.kind == OBSERVING_ATOMIC
        for request in list(self._asking) if is_atomic else [earliest]:
            operands = dict(sorted(self._asking.pop(request).items()))
            if isinstance(request, Touch):
                self._touch(request, operands)
            else:
                self._wait(request, operands)

    def _wait(self, request: Meet, offers: dict[int, Offer]) -> None:
        if request not in self._points:
            self._points[request] = Point(request.kind, request.site.where)
            self._sites[self._points[request]] = request.site
        self._offers |= offers
        masks = None
        if request.kind not in BARRIERS:
            masks = np.array([offer.mask for offer in offers.values()], np.uint32)
        self._meetings.wait(self._points[request], np.array(list(offers)), masks)
        self._note_skips()
        self._meet(self._meetings.open_kind(request.kind))

    def _note_skips(self) -> None:
        """Threads that went round a point may have ended with no access to give them away."""
        for point in self._meetings.waiting:
            _, waited_at = self._sites[point].position[0]
            rejoins = partial(self._flow.rejoins, waited_at)
            if skippers := [lanes for at, lanes in self._ended_via.items() if rejoins(at)]:
                self._meetings.skip(point, np.array([*set().union(*skippers)]))

    def _meet(self, meeting: Meeting) -> None:
        if not meeting:
            return
        everyone, width = Lanes.of_all([lanes for _, lanes in meeting]), WARP
        if meeting[0][0].kind in BARRIERS:
            width = self.checker.geometry.padded
        else:
            self.checker.ordering.sync_warps(everyone, self._meetings.masks[everyone.index])
        parties: dict[tuple[int, int], dict[int, Any]] = defaultdict(dict)
        replies = {}
        for lane in everyone.numbers.tolist():
            mask, value = self._offers.pop(lane)
            replies[lane] = party = parties[lane // width, mask]
            party[lane % width] = value
        self._resume(replies)

    def _touch(self, touch: Touch, operands: dict[int, Operands]) -> None:
        lanes = np.array(list(operands))
        if touch.kind != READ:
            for point in self._meetings.waiting:
                if touch.site.position > self._sites[point].position:
                    self._meetings.skip(point, lanes)
        values, taints = serve(self.checker, touch, lanes, list(operands.values()))
        if touch.dtype.kind == "i":  # as numba's arithmetic does
            values = values.astype(np.int64)
        replies = values if taints is None else map(self.garbage, values, taints[:, 0])
        self._resume(dict(zip(operands, replies, strict=True)))
