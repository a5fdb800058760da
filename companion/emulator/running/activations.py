"""Where in a program some lanes can be: in a basic block, of a function, called from somewhere."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from companion.emulator.checking.geometry import Lanes
from companion.emulator.frames import Frame
from companion.emulator.ptx.syntax import Function, Variable
from companion.emulator.running.flow import Rank
from companion.emulator.running.routine import Routine

Priority = tuple[Rank, ...]  # a rank in each function that has been entered, the kernel's first


class Edge(NamedTuple):
    """A way into a place. Lanes that take edges of one priority are joined."""

    place: "Place"
    priority: Priority
    may_be_waiting: bool = False  # it goes round a loop that can see other threads' stores


class Place:
    """One basic block of one activation."""

    def __init__(self, activation: "Activation", number: int) -> None:
        self.activation, self.number, self.frame = activation, number, activation.frame
        self.block = activation.routine.blocks[number]
        self.where = self.block.where + self.frame.callers
        self.visits = 0  # by warps
        self.callees: dict[Function, Activation] = {}
        self._edges: dict[int, Edge] = {}

    def edge_to(self, target: int) -> Edge:
        if target not in self._edges:
            activation, routine = self.activation, self.activation.routine
            priority = *activation.priority, routine.flow.rank(self.number, target)
            polls = routine.flow.goes_back(self.number, target) and target in routine.polling_loops
            self._edges[target] = Edge(activation.place(target), priority, polls)
        return self._edges[target]


class Caller(NamedTuple):
    place: Place
    results: Sequence[Variable]  # where it wants them


@dataclass(eq=False)
class Activation:
    """A call of a function from one place. Lanes that make that call at any time share it."""

    routine: Routine
    frame: Frame
    caller: Caller | None = None
    priority: Priority = ()
    places: dict[int, Place] = field(default_factory=dict)

    @classmethod
    def called_by(cls, caller: Caller, routine: Routine, frame: Frame) -> "Activation":
        """It runs after all lanes have come to the call, and before any go past it."""
        outer = caller.place.activation
        rank = *outer.routine.flow.rank(None, caller.place.number), len(caller.place.callees)
        return cls(routine, frame, caller, (*outer.priority, rank))

    @property
    def entry(self) -> Edge:
        return Edge(self.place(0), (*self.priority, ()))

    def place(self, number: int) -> Place:
        if number not in self.places:
            self.places[number] = Place(self, number)
        return self.places[number]


def hand_over(
    lanes: Lanes, giver: Frame, given: Sequence[Variable], taker: Frame, taken: Sequence[Variable]
) -> None:
    """Copy a call's arguments or its results, with their marks."""
    for source, target in zip(given, taken, strict=False):
        if source in giver.regions and target in taker.regions:
            of, to = giver.regions[source].storage, taker.regions[target].storage
            size = min(of.shape[2], to.shape[2])
            to[:, lanes.index, :size] = of[:, lanes.index, :size]
