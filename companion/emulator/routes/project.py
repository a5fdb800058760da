"""Someone's Python package, of which only the definitions that a kernel uses are run.

Importing it would need PyTorch and a GPU, and two commits of it would clash in `sys.modules`. So
each of its modules starts empty, and a name is defined when it is first asked for, by running the
top-level statements that set it.
"""

import ast
import builtins
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from companion.emulator.errors import CompileError
from companion.emulator.routes import statements

_TUNERS = "autotune", "heuristics"
_OF_THE_GPU = "torch", "current_platform"  # whose stand-ins cannot answer what a tuner asks
_ALWAYS_THERE = {"triton", *sys.stdlib_module_names}


class Failure(NamedTuple):
    names: tuple[str, ...]  # each needs the next
    cause: str

    def through(self, name: str) -> "Failure":
        return self._replace(names=tuple(dict.fromkeys([name, *self.names])))

    def __str__(self) -> str:
        chain = ", which needs ".join(f"`{name}`" for name in self.names)
        return f"{chain}, for which {self.cause}. `stand_ins` can give a name its value"


class Undefined(CompileError):
    """Its argument is a `Failure`."""


class Project:
    """`stand_ins` take the place of those names in every file. `left_out` says what did not run."""

    def __init__(self, file: Path, include: Sequence[Path], stand_ins: Mapping[str, Any]) -> None:
        self.stand_ins = stand_ins
        self.left_out: list[str] = []
        self._file, self._include = file, include
        self._files: dict[Path, File] = {}

    def at(self, place: Path) -> "File | None":
        """The module or the package there, given without `.py`."""
        paths = place / "__init__.py", place.with_name(f"{place.name}.py")
        if path := next(filter(Path.is_file, paths), place if place.is_dir() else None):
            return self.file(path)
        return None

    def file(self, path: Path) -> "File":
        if path not in self._files:
            self._files[path] = File(path, self)
        return self._files[path]

    def root_of(self, package: str) -> Path | None:
        """The folder that holds it, or None if it is not the project's own."""
        if package in _ALWAYS_THERE:
            return None
        above = self._file.parents
        roots = [*self._include, *(x.parent for x in above if x.name == package)]
        roots += [x for x in above if not (x / "__init__.py").exists()][:1]
        return next((root for root in roots if self.at(root / package)), None)


class File:
    def __init__(self, path: Path, project: Project) -> None:
        self.path, self._project = path, project
        self._folder = path if path.is_dir() else path.parent
        self._body = statements.read(path) if path.is_file() else []
        self._setting: dict[str, list[ast.stmt]] = defaultdict(list)
        for statement in self._body:
            for name in statements.names_set(statement):
                self._setting[name].append(statement)
        self._stars = [x for x in self._setting.pop("*", []) if isinstance(x, ast.ImportFrom)]
        self._given = {x: y for x, y in project.stand_ins.items() if self._setting.pop(x, None)}
        self._chosen: set[ast.stmt] = set()
        self._failures: dict[str, Failure] = {}
        self.module = ModuleType(path.stem)
        self._names = vars(self.module)
        self._names |= self._given | {
            "__file__": str(path),
            "__builtins__": vars(builtins) | {"__import__": self._import},
            "__getattr__": self.value,
            "__tuner__": self._tuner,
        }

    def value(self, name: str) -> Any:
        if not name.startswith("__"):
            self._define(name)
        if name in self._failures:
            raise Undefined(self._failures[name])
        if name not in self._names:
            raise AttributeError(f"{self.path.name} does not define {name}")
        return self._names[name]

    def _define(self, name: str) -> None:
        """The statements run in the file's order, so that a name can be set more than once."""
        needed = set(self._needed_for(name))
        for statement in (x for x in self._body if x in needed):
            if failure := self._run(statement):
                for each in {*statements.names_set(statement)} - {*self._given}:
                    self._failures[each] = failure.through(each)
                    self._names.pop(each, None)
            self._names |= self._given
        for kernel in (x for statement in needed for x in statements.jitted(statement)):
            for each in statements.names_used(kernel) & {*self._failures}:
                self._leave_out(str(self._failures[each]))  # it matters only if its branch is taken

    def _needed_for(self, name: str) -> Iterator[ast.stmt]:
        """Those that were not needed before."""
        if name not in self._setting and name not in self._names and not hasattr(builtins, name):
            self._look_elsewhere(name)
        for statement in self._setting.get(name, []):
            if statement not in self._chosen:
                self._chosen.add(statement)
                yield statement
                for function in statements.jitted(statement):
                    function.decorator_list = list(self._decorators(function))
                for used in sorted(statements.names_used(statement)):
                    yield from self._needed_for(used)

    def _look_elsewhere(self, name: str) -> None:
        """Among a package's modules, and in those that the file imports with `*`."""
        is_package = self.path.is_dir() or self.path.stem == "__init__"
        if is_package and (inner := self._project.at(self._folder / name)):
            self._names[name] = inner.module
            return
        for star in self._stars:
            try:
                module = self._import(star.module or "", fromlist=[name], level=star.level)
                self._names[name] = getattr(module, name)
            except Undefined as error:
                self._failures[name] = error.args[0]
            except (AttributeError, ImportError, RecursionError):
                continue

    def _run(self, statement: ast.stmt) -> Failure | None:
        code = ast.fix_missing_locations(ast.Module([statement], []))
        try:
            exec(compile(code, str(self.path), "exec", dont_inherit=True), self._names)
        except Undefined as error:
            return error.args[0]
        except (Exception, SystemExit) as error:
            if isinstance(error, NameError) and error.name in self._failures:
                return self._failures[error.name]
            place = f"line {statement.lineno} of {self.path.name}"
            return Failure((), f"{place} raised {type(error).__name__}: {error!s:.300}")
        return None

    def _leave_out(self, what: str) -> None:
        if what not in self._project.left_out:
            self._project.left_out.append(what)

    def _decorators(self, function: ast.FunctionDef) -> Iterator[ast.expr]:
        """Triton's own, unless their settings come from code that would look for a GPU."""
        for decorator in function.decorator_list:
            called, shown = statements.called(decorator), ast.unparse(decorator)
            kind, what = called.rpartition(".")[2], f"`@{called}` on {function.name}"
            if kind == "jit":
                yield decorator
            elif kind not in _TUNERS:
                self._leave_out(f"{what}, which is the project's own")
            elif needed := self._outside_names(decorator, set()):
                self._leave_out(f"{what}, whose settings need `{min(needed)}`")
            else:
                guarded = ast.parse(f"__tuner__(lambda: {shown}, {what!r})", mode="eval").body
                yield ast.increment_lineno(guarded, decorator.lineno - 1)

    def _tuner(self, make: Callable[[], Any], what: str) -> Callable[[Any], Any]:
        def decorate(function: Any) -> Any:
            try:
                return make()(function)
            except Exception as error:  # such as a setting that this Triton no longer has
                self._leave_out(f"{what}, which raised {type(error).__name__}: {error!s:.200}")
                return function

        return decorate

    def _outside_names(self, code: ast.AST, seen: set[str]) -> set[str]:
        """Those that it needs, at any depth, from neither this file, Triton nor Python itself."""
        found = set()
        for name in statements.names_used(code) - seen:
            seen.add(name)
            is_known = name in self._setting or name in self._given or hasattr(builtins, name)
            if name in _OF_THE_GPU or not is_known:
                found.add(name)
            for statement in self._setting.get(name, []):
                if statements.packages_imported(statement) - _ALWAYS_THERE:
                    found.add(name)
                found |= self._outside_names(statement, seen)
        return found

    def _import(
        self, name: str, _globals: Any = None, _locals: Any = None, fromlist: Any = (),
        level: int = 0,
    ) -> ModuleType:  # fmt: skip
        """Python's `__import__`, for this file."""
        parts = name.split(".") if name else []
        above = [self._folder, *self._folder.parents]
        root = above[level - 1] if level else self._project.root_of(parts[0])
        if root is None:
            return builtins.__import__(name, fromlist=fromlist)
        if not (found := self._project.at(root.joinpath(*parts if fromlist else parts[:1]))):
            raise ModuleNotFoundError(f"the project has no module {name}")
        return found.module
