"""A loaded kernel, whatever it was compiled from."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, NoReturn

from companion.emulator import arguments, names
from companion.emulator.arguments import Parameter
from companion.emulator.checking import stories
from companion.emulator.checking.checker import Checker
from companion.emulator.checking.geometry import Geometry
from companion.emulator.checking.memory import Memory
from companion.emulator.compilers import nvidia
from companion.emulator.errors import PtxError, Refusal
from companion.emulator.occupancy import Residency
from companion.emulator.options import Options, grid_and_block
from companion.emulator.ptx.lines import PTX_FILE
from companion.emulator.ptx.parser import Module
from companion.emulator.ptx.syntax import Function
from companion.emulator.running.machine import Machine
from companion.emulator.running.program import Program
from companion.emulator.running.variables import Variables
from companion.emulator.runs import Run, Sources


def kernels_in(module: Module) -> list[str]:
    return [x.name for x in module.functions.values() if x.is_kernel and x.body is not None]


def choose(module: Module, name: str | None) -> Function:
    everything = kernels_in(module)
    if not everything:
        raise PtxError(
            "the source has no kernel. A kernel is `__global__`, and a template needs a name with "
            'its arguments, as in load(source, "norm<1024>")'
        )
    found = everything if name is None else names.matches(name, everything)
    if len(found) == 1:
        return module.functions[found[0]]
    problem = "the source has several kernels"
    if name is not None:
        problem = f"{name!r:.200} matches {'several kernels' if found else 'no kernel'}"
    raise Refusal(f"{problem}. Name one of: {names.listing(found or everything)}")


@dataclass(eq=False, repr=False)
class Kernel:
    """`kernel[grid, block](*arguments, **options)` runs it. `Options` lists the keywords."""

    module: Module
    function: Function
    sources: Sources = field(default_factory=Sources)
    dialect: stories.Dialect = stories.CPP
    variable_names: dict[str, str] = field(default_factory=dict)  # where the PTX has others
    known_registers: int | None = None
    source: str = ""  # if it was given as C++ text

    def __post_init__(self) -> None:
        self.program = Program(self.module, self.function)
        self.name, self._c_types = names.signature(self.function.name)
        self.sources.texts[PTX_FILE] = self.module.text

    def __repr__(self) -> str:
        return f"<kernel {self.name}({', '.join(each.name for each in self.parameters)})>"

    @property
    def ptx(self) -> str:
        return self.module.text

    def _declared(self) -> list[names.Declared]:
        """One for each parameter, as far as the source tells."""
        count, declared = len(self.function.parameters), []
        if line := self.program.routines[self.function].first_line:
            text = self.sources.lines(line.file)
            declared = names.declared_parameters(self.name, text, line.number)
        if len(declared) > count:
            declared = []
        return declared + [names.Declared()] * (count - len(declared))

    @cached_property
    def parameters(self) -> Sequence[Parameter]:
        """The symbol has the true types, without typedefs, unless the kernel is `extern "C"`."""
        declared, c_types = self._declared(), self._c_types
        if c_types is None or len(c_types) != len(declared):
            c_types = [each.c_type for each in declared]
        return [
            Parameter(declared[i].name or f"argument {i}", variable, c_types[i])
            for i, variable in enumerate(self.function.parameters)
        ]

    @cached_property
    def registers(self) -> int:
        """For each thread, as NVIDIA's assembler gives them out for compute capability 8.0."""
        return self.known_registers or nvidia.registers(self.ptx, self.function.name)

    @property
    def shared_bytes(self) -> int:
        return self.program.shared_bytes

    def occupancy(self, block: Any, shared_bytes: int = 0) -> float:
        """The share of a multiprocessor's warps that blocks of that size can fill, from 0 to 1."""
        threads = Options(shared_bytes=shared_bytes).geometry(1, block, self.shared_bytes).threads
        return Residency.of(threads, self.registers, self.shared_bytes + shared_bytes).occupancy

    def __call__(self, *_: Any, **__: Any) -> NoReturn:
        raise TypeError(f"{self.name} needs a launch, as in kernel[grid, block](...)")

    def __getitem__(self, launch: Any) -> Callable[..., Run]:
        grid, block = grid_and_block(launch)
        return partial(self._call, grid, block)

    def _call(self, grid: Any, block: Any, /, *values: Any, **options: Any) -> Run:
        return self.run(grid, block, self.parameters, values, Options.of(options))

    def run(
        self, grid: Any, block: Any, parameters: Sequence[Parameter], values: Sequence[Any],
        options: Options,
    ) -> Run:  # fmt: skip
        geometry = options.geometry(grid, block, self.shared_bytes)
        self._check_bounds(geometry)
        memory = Memory(self.program.smallest_stores)
        packed = arguments.pack(parameters, values, memory, options.reachable)
        checker = Checker(memory, geometry, self.dialect, options.trace)
        variables = Variables(self.program, memory, int(options.shared_bytes), self.variable_names)
        machine = Machine(self.program, checker, packed, variables)
        machine.run(options.budget, options.turns(geometry))
        return Run.of(self.name, checker, self.sources)

    def _check_bounds(self, geometry: Geometry) -> None:
        most, exact = (self.function.tuning.get(name) for name in ("maxntid", "reqntid"))
        if most and geometry.threads > math.prod(most):
            raise ValueError(
                f"block has {geometry.threads} threads, and {self.name} was compiled for at most "
                f"{math.prod(most)}"
            )
        if exact and geometry.block != (*exact, 1, 1)[:3]:
            raise ValueError(f"block is {geometry.block}, and {self.name} was compiled for {exact}")
