"""Loads, stores, atomics, fences and asynchronous copies. The checker makes each access."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from companion.emulator.checking import memory, ordering, shadow
from companion.emulator.checking.atomics import OPERATIONS
from companion.emulator.checking.checker import Access, Taints
from companion.emulator.checking.geometry import Lanes
from companion.emulator.checking.memory import GENERIC, GLOBAL, SHARED, SPACES
from companion.emulator.errors import PtxError
from companion.emulator.frames import Frame
from companion.emulator.instructions.table import Form, Step, Unknown, instruction
from companion.emulator.ptx.operands import Register, Source
from companion.emulator.ptx.syntax import TYPES, Address, Name, Operand

Array = np.ndarray
Accessor = Callable[[Frame, Lanes], Access]
_CACHE_HINTS = "ca", "cg", "cs", "lu", "cv", "wb", "wt", "nc"


def space_of(form: Form) -> int:
    return SPACES.get(
        form.one_of(*SPACES, "shared::cta", "param::entry", "param::func", default="").split(":")[
            0
        ],
        GENERIC,
    )


def _without_hints(form: Form) -> None:
    """Caches change no result. A hint's policy is one more operand."""
    if "L2::cache_hint" in form.modifiers:
        form.operands = form.operands[:-1]
    form.modifiers = [
        x for x in form.modifiers if x not in _CACHE_HINTS and x[:4] not in ("L1::", "L2::")
    ]


def _reach(form: Form) -> int:
    scope = form.one_of("cta", "gpu", "sys", "gl", default="gpu")
    return ordering.IN_BLOCK if scope == "cta" else ordering.IN_GRID


def will_store(form: Form, space: int, size: int) -> None:
    form.facts.stores += space in (GENERIC, GLOBAL, SHARED)
    for each in (GLOBAL, SHARED) if space == GENERIC else (space,):
        form.facts.smallest_stores[each] = min(size, form.facts.smallest_stores.get(each, size))


def accessor(
    form: Form, address: Operand, kind: int, space: int, itemsize: int, items: int
) -> Accessor:
    (base, offset), lines = form.pointer(address), form.lines
    if kind >= shadow.WRITE:
        will_store(form, space, itemsize * items)
    form.facts.polls += kind in (shadow.ATOMIC_READ, shadow.OBSERVING_ATOMIC)

    def access(frame: Frame, lanes: Lanes) -> Access:
        addresses = lanes.each(frame.decide(base, lanes, lines, "goes into an address")) + np.int64(
            offset
        )
        return Access(lines + frame.callers, kind, space, lanes.numbers, addresses, itemsize, items)

    return access


def _items(form: Form) -> int:
    if form.type == "pred":
        raise Unknown
    return int(form.one_of("v2", "v4", default="v1")[1])


def gather(
    frame: Frame, lanes: Lanes, sources: Sequence[Source], kind: str
) -> tuple[Array, Taints]:
    """A row of values for each lane."""
    values = np.empty((lanes.count, len(sources)), TYPES[kind])
    taints = (
        np.zeros(values.shape, np.uint8) if any(x.key in frame.taints for x in sources) else None
    )
    for column, source in enumerate(sources):
        values[:, column] = source.read(frame.files, lanes.index)
        if taints is not None and source.key in frame.taints:
            taints[:, column] = frame.taint_of(source, lanes.index)
    return values, taints


def scatter(
    frame: Frame, lanes: Lanes, targets: Sequence[Register], values: Array, taints: Taints
) -> None:
    for column, target in enumerate(targets):
        target.write(frame.files, lanes.index, values[:, column])
        frame.set_taint(target, lanes.index, None if taints is None else taints[:, column])


def _is_strong(form: Form, space: int) -> tuple[bool, str]:
    """Whether it counts as atomic, and its semantics. `volatile` does in global memory, where
    flags use it. In shared memory it mostly marks code that counts on a warp running in step.
    """
    word = form.one_of("weak", "volatile", "relaxed", "acquire", "release", default="weak")
    return word != "weak" and (word, space) != ("volatile", SHARED), word


@instruction("ld ldu")
def ld(form: Form) -> Step:
    _without_hints(form)
    space, kind, items, (result, address) = space_of(form), form.type, _items(form), form.take(2)
    (is_strong, _), _ = _is_strong(form, space), _reach(form)
    names, dtype = form.items(result, items), TYPES[kind]
    targets = [form.target(name, kind) for name in names]
    if space == memory.PARAM and (step := _kernel_argument(form, address, targets)):
        return step
    # The first guess of a compare-and-swap loop may be stale: the swap then fails, and tries again.
    is_strong |= isinstance(names[0], Name) and names[0].text in form.facts.compared
    access = accessor(
        form,
        address,
        shadow.ATOMIC_READ if is_strong else shadow.READ,
        space,
        dtype.itemsize,
        items,
    )

    def load(frame: Frame, lanes: Lanes) -> None:
        data, taints = frame.checker.load(access(frame, lanes))
        scatter(frame, lanes, targets, data.view(dtype), taints)

    return load


def _kernel_argument(form: Form, address: Operand, targets: list[Register]) -> Step | None:
    """One that is read by its name is the same for all lanes, and is known to be in bounds."""
    if not isinstance(address, Address) or not isinstance(base := address.base, Name):
        return None
    if (
        form.scope.register(base.text)
        or (name := form.scope.symbol(base.text)) not in form.facts.kernel_parameters
    ):
        return None
    dtype = TYPES[form.type]
    if not 0 <= base.offset <= name.bytes - dtype.itemsize * len(targets):
        raise PtxError(f"it reads outside {name.name}")

    def load(frame: Frame, lanes: Lanes) -> None:
        values = np.frombuffer(frame.arguments[name], dtype, len(targets), base.offset)
        scatter(frame, lanes, targets, values[None], None)

    return load


@instruction("st")
def st(form: Form) -> Step:
    _without_hints(form)
    space, kind, items, (address, given) = space_of(form), form.type, _items(form), form.take(2)
    (is_strong, semantics), reach = _is_strong(form, space), _reach(form)
    sources = [form.source(item, kind) for item in form.items(given, items)]
    access = accessor(
        form,
        address,
        shadow.ATOMIC if is_strong else shadow.WRITE,
        space,
        TYPES[kind].itemsize,
        items,
    )

    def store(frame: Frame, lanes: Lanes) -> None:
        if semantics == "release":
            frame.checker.ordering.fence(lanes.numbers, reach)
        values, taints = gather(frame, lanes, sources, kind)
        frame.checker.store(access(frame, lanes), values.view(np.uint8), taints)

    return store


@instruction("atom red")
def atom(form: Form) -> Step:
    _without_hints(form)
    space, kind, items, reach = space_of(form), form.type, _items(form), _reach(form)
    releases = form.one_of("relaxed", "acquire", "release", "acq_rel", default="") in (
        "release",
        "acq_rel",
    )
    name, single = form.one_of(*OPERATIONS[:8], "min", "max"), kind.removesuffix("x2")
    operation = (
        f"{name}.{kind[0]}"
        if name in ("min", "max")
        else f"{name}.{single}"
        if "f" in kind
        else name
    )
    if operation not in OPERATIONS or form.has("noftz") != ("f16" in kind):
        raise Unknown
    operands = list(form.take(2 + (form.opcode == "atom") + (name == "cas")))
    results = form.items(operands.pop(0), items) if form.opcode == "atom" else ()
    address, *given = operands
    targets = [form.target(result, kind) for result in results]
    sources = [[form.source(item, kind) for item in form.items(each, items)] for each in given]
    is_observed = any(isinstance(x, Name) and x.text in form.facts.used for x in results)
    bits = np.dtype(f"u{TYPES[single].itemsize}")
    access = accessor(
        form, address, shadow.OBSERVING_ATOMIC if is_observed else shadow.ATOMIC, space,
        bits.itemsize, items * TYPES[kind].itemsize // bits.itemsize,
    )  # fmt: skip

    def update(frame: Frame, lanes: Lanes) -> None:
        if releases:
            frame.checker.ordering.fence(lanes.numbers, reach)
        (first, taints), *rest = (gather(frame, lanes, each, kind) for each in sources)
        values = [x.view(bits).astype(np.int64) for x in (first, rest[0][0] if rest else first)]
        if taints is not None:
            taints = taints.repeat(values[0].shape[1] // items, axis=1)
        olds, taints = frame.checker.update(access(frame, lanes), operation, *values, taints)
        scatter(frame, lanes, targets, olds.astype(bits).view(TYPES[kind]), taints)

    return update


@instruction("fence membar")
def fence(form: Form) -> Step:
    form.one_of("sc", "acq_rel", "acquire", "release", default=None)
    reach, _ = _reach(form), form.take(0)
    return lambda frame, lanes: frame.checker.ordering.fence(lanes.numbers, reach)


@instruction("cvta", ("u32", "u64"))
def cvta(form: Form) -> Step:
    """No two spaces share an address here, so there is nothing to convert."""
    form.has("to"), space_of(form)
    return form.computes(lambda address: address, form.type, form.type)


@instruction("isspacep")
def isspacep(form: Form) -> Step:
    space, (result, address) = space_of(form), form.take(2)
    target, source = form.target(result, "pred"), form.source(address, "s64")

    def test(frame: Frame, lanes: Lanes) -> None:
        table, addresses = frame.checker.memory.table, source.read(frame.files, lanes.index)
        rows = table[:, memory.LOW].searchsorted(addresses, "right") - 1
        scatter(frame, lanes, [target], table[rows, memory.SPACE, None] == space, None)

    return test


@instruction("prefetch prefetchu nanosleep createpolicy")
def hint(form: Form) -> Step:
    """These change only how long a kernel takes."""
    form.modifiers.clear()
    return lambda frame, lanes: None


@instruction("cp")
def cp_async(form: Form) -> Step:
    """We move the bytes at once. To the race checker, the copy writes until it is waited for."""
    if not form.has("async"):
        raise Unknown
    if form.has("commit_group"):
        return lambda frame, lanes: np.add.at(frame.copies.committed, lanes.numbers, 1)
    if action := form.one_of("wait_group", "wait_all", default=None):
        return _await_copies(form.constant(*form.take(1)) if action == "wait_group" else -1)
    _without_hints(form)
    if (space_of(form), space_of(form)) != (SHARED, GLOBAL) or form.modifiers:
        raise Unknown
    to, of, whole, *part = form.take(3, 4)
    if (size := form.constant(whole)) not in (4, 8, 16):
        raise PtxError(f"it cannot copy {size} bytes")
    is_flag = (
        bool(part)
        and isinstance(part[0], Name)
        and (form.scope.register(part[0].text) or [0])[0] == 1
    )
    wanted = form.source([*part, whole][0], "pred" if is_flag else "u32")
    target = accessor(form, to, shadow.START_COPY, SHARED, 4, size // 4)
    source = accessor(form, of, shadow.READ, GLOBAL, 4, size // 4)

    def copy(frame: Frame, lanes: Lanes) -> None:
        counts = lanes.each(wanted.read(frame.files, lanes.index))
        counts = np.where(counts, 0, size) if is_flag else counts  # the rest is filled with zeros
        data = np.zeros((lanes.count, size), np.uint8)
        if some := lanes.where(counts >= size):
            data[counts >= size] = frame.checker.load(source(frame, some))[0]
        for byte in range(size - 1) if ((counts > 0) & (counts < size)).any() else ():
            if some := lanes.where(has_it := (byte < counts) & (counts < size)):
                access = source(frame, some)
                one_byte = access._replace(addresses=access.addresses + byte, itemsize=1, items=1)
                data[has_it, byte] = frame.checker.load(one_byte)[0][:, 0]
        frame.checker.store(access := target(frame, lanes), data, None)
        frame.copies.in_flight.append((access, frame.copies.committed[lanes.numbers]))

    return copy


def _await_copies(groups_left: int) -> Step:
    def part_of(access: Access, chosen: Array) -> Access:
        return access._replace(lanes=access.lanes[chosen], addresses=access.addresses[chosen])

    def wait(frame: Frame, lanes: Lanes) -> None:
        copies, still_in_flight = frame.copies, []
        first_left = np.zeros_like(copies.committed)  # of each lane's groups
        first_left[lanes.index] = copies.committed[lanes.index] - groups_left
        for access, groups in copies.in_flight:
            if (is_done := groups < first_left[access.lanes]).any():
                frame.checker.end_copy(part_of(access, is_done)._replace(kind=shadow.END_COPY))
            if not is_done.all():
                still_in_flight.append((part_of(access, ~is_done), groups[~is_done]))
        copies.in_flight = still_in_flight

    return wait


@instruction("index")
def index_check(form: Form) -> Any:
    """Not PTX: the numba route puts it before each index into an array, and it is not counted."""
    form.one_of("check")
    pointer, axis, index, length = form.take(4)
    sources, lines = [form.source(x, "s64") for x in (pointer, index, length)], form.lines
    axis_number = form.constant(axis)

    def check(frame: Frame, lanes: Lanes) -> None:
        pointers, *values = (lanes.each(x.read(frame.files, lanes.index)) for x in sources)
        frame.checker.check_index(
            lines + frame.callers, lanes.numbers, pointers, axis_number, *values
        )

    return check
