"""Loads, stores, atomics and fences. The checker makes each access."""

import numpy as np

from companion.emulator.checking import atomics
from companion.emulator.checking.access import ATOMIC, ATOMIC_READ, OBSERVING_ATOMIC, READ, WRITE
from companion.emulator.checking.geometry import Lanes
from companion.emulator.checking.memory import PARAM, SHARED
from companion.emulator.checking.ordering import IN_BLOCK, IN_GRID
from companion.emulator.errors import PtxError
from companion.emulator.frames import Frame
from companion.emulator.instructions.addressing import accessor, drop_hints, space_of
from companion.emulator.instructions.steps import Step
from companion.emulator.instructions.table import Form, Unknown, instruction
from companion.emulator.ptx.operands import Register
from companion.emulator.ptx.syntax import TYPES, Address, Name, Operand, Variable

_SCOPES = "cta", "gpu", "sys", "gl"


def _reach(form: Form) -> int:
    return IN_BLOCK if form.choice(_SCOPES) == "cta" else IN_GRID


def _vector_length(form: Form) -> int:
    if form.type == "pred":
        raise Unknown
    return int(form.choice(["v2", "v4"], default="v1")[1])


def _semantics(form: Form) -> str:
    return form.choice(["weak", "volatile", "relaxed", "acquire", "release"], default="weak")


def _counts_as_atomic(semantics: str, space: int) -> bool:
    """`volatile` does in global memory, where flags use it.

    In shared memory it mostly marks code that counts on a warp running in step.
    """
    return space != SHARED if semantics == "volatile" else semantics != "weak"


def _names_any(operands: tuple[Operand, ...], names: set[str]) -> bool:
    return any(isinstance(operand, Name) and operand.text in names for operand in operands)


@instruction("ld ldu")
def ld(form: Form) -> Step:
    drop_hints(form)
    form.allow(*_SCOPES)
    space, semantics, items = space_of(form), _semantics(form), _vector_length(form)
    (result, address), dtype = form.take(2), TYPES[form.type]
    targets = form.targets(result, form.type, items)
    if space == PARAM and (step := _load_argument(form, address, targets)):
        return step
    # The first guess of a compare-and-swap loop may be stale: the swap then fails, and tries again.
    is_guess = _names_any(form.items(result, items), form.facts.compared)
    kind = ATOMIC_READ if is_guess or _counts_as_atomic(semantics, space) else READ
    access = accessor(form, address, kind, space, dtype.itemsize, items)

    def load(frame: Frame, lanes: Lanes) -> None:
        data, taints = frame.checker.load(access(frame, lanes))
        frame.scatter(targets, lanes, data.view(dtype), taints)

    return load


def _load_argument(form: Form, address: Operand, targets: list[Register]) -> Step | None:
    """A kernel's argument that is read by its name is the same for all lanes, and is in bounds."""
    if not isinstance(address, Address) or not isinstance(base := address.base, Name):
        return None
    parameter = None if form.register_bits(base) else form.scope.symbol(base.text)
    if not isinstance(parameter, Variable) or parameter not in form.facts.kernel_parameters:
        return None
    dtype = TYPES[form.type]
    if not 0 <= base.offset <= parameter.bytes - dtype.itemsize * len(targets):
        raise PtxError(f"it reads outside {parameter.name}")

    def load(frame: Frame, lanes: Lanes) -> None:
        values = np.frombuffer(frame.arguments[parameter], dtype, len(targets), base.offset)
        frame.scatter(targets, lanes, values[None])

    return load


@instruction("st")
def st(form: Form) -> Step:
    drop_hints(form)
    space, semantics, reach = space_of(form), _semantics(form), _reach(form)
    (address, given), dtype, items = form.take(2), TYPES[form.type], _vector_length(form)
    sources = form.sources(given, form.type, items)
    kind = ATOMIC if _counts_as_atomic(semantics, space) else WRITE
    access = accessor(form, address, kind, space, dtype.itemsize, items)

    def store(frame: Frame, lanes: Lanes) -> None:
        if semantics == "release":
            frame.checker.ordering.fence(lanes.numbers, reach)
        values, taints = frame.gather(sources, lanes, dtype)
        frame.checker.store(access(frame, lanes), values.view(np.uint8), taints)

    return store


def _atomic_operation(form: Form) -> int:
    operation = atomics.operation_for(form.one_of(atomics.NAMES), form.type.removesuffix("x2"))
    if operation is None or form.has("noftz") != ("f16" in form.type):
        raise Unknown
    return operation


@instruction("atom red")
def atom(form: Form) -> Step:
    """`atom result, [address], value`. `red` has no result, and `cas` has a second value."""
    drop_hints(form)
    space, reach, items = space_of(form), _reach(form), _vector_length(form)
    releases = form.choice(["relaxed", "acquire", "release", "acq_rel"]) in ("release", "acq_rel")
    operation, dtype = _atomic_operation(form), TYPES[form.type]
    count = 3 if operation == atomics.CAS else 2
    if form.opcode == "atom":
        result, address, *values = form.take(1 + count)
        results = form.items(result, items)
    else:
        (address, *values), results = form.take(count), ()
    targets = [form.target(item, form.type) for item in results]
    sources, swap_sources = (form.sources(x, form.type, items) for x in (values[0], values[-1]))
    # A pair of 16-bit floats is two updates.
    bits = np.dtype(f"u{TYPES[form.type.removesuffix('x2')].itemsize}")
    parts = dtype.itemsize // bits.itemsize
    kind = OBSERVING_ATOMIC if _names_any(results, form.facts.used) else ATOMIC
    access = accessor(form, address, kind, space, bits.itemsize, items * parts)

    def update(frame: Frame, lanes: Lanes) -> None:
        if releases:
            frame.checker.ordering.fence(lanes.numbers, reach)
        given, taints = frame.gather(sources, lanes, dtype)
        given = swaps = given.view(bits).astype(np.int64)
        if operation == atomics.CAS:
            swaps = frame.gather(swap_sources, lanes, dtype)[0].view(bits).astype(np.int64)
        if taints is not None:
            taints = taints.repeat(parts, axis=1)
        olds, taints = frame.checker.update(access(frame, lanes), operation, given, swaps, taints)
        frame.scatter(targets, lanes, olds.astype(bits).view(dtype), taints)

    return update


@instruction("fence membar")
def fence(form: Form) -> Step:
    form.allow("sc", "acq_rel", "acquire", "release")
    form.take(0)
    reach = _reach(form)
    return lambda frame, lanes: frame.checker.ordering.fence(lanes.numbers, reach)


@instruction("cvta", ("u32", "u64"))
def cvta(form: Form) -> Step:
    """No two spaces share an address here, so there is nothing to convert."""
    form.allow("to")
    space_of(form)
    return form.in_its_type(lambda address: address, 1)


@instruction("isspacep")
def isspacep(form: Form) -> Step:
    space, (result, address) = space_of(form), form.take(2)
    target, source = form.target(result, "pred"), form.source(address, "s64")

    def test(frame: Frame, lanes: Lanes) -> None:
        addresses = source.read(frame.files, lanes.index)
        frame.assign(target, lanes, frame.checker.memory.are_in(addresses, space))

    return test


@instruction("prefetch prefetchu nanosleep createpolicy")
def hint(form: Form) -> Step:
    """These change only how long a kernel takes."""
    form.modifiers.clear()
    return lambda frame, lanes: None


@instruction("index")
def index_check(form: Form) -> Step:
    """Not PTX: the numba route puts it before each index into an array, and it is not counted."""
    form.require("check")
    pointer, axis, index, length = form.take(4)
    sources = [form.source(operand, "s64") for operand in (pointer, index, length)]
    axis_number, lines = form.constant(axis), form.lines

    def check(frame: Frame, lanes: Lanes) -> None:
        pointers, indices, lengths = (lanes.each(x.read(frame.files, lanes.index)) for x in sources)
        frame.checker.strays.check_index(
            lines + frame.callers, lanes.numbers, pointers, axis_number, indices, lengths
        )

    return check
