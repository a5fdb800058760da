"""A cell's top-level statements, with the names that each one sets and reads. Nothing is run."""

import ast
import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

from IPython.core.inputtransformer2 import TransformerManager

EVERY_NAME = "*"  # what `from module import *` may set
_TIMING_MAGIC = re.compile(r"\A\s*%%(?:time|capture)\b.*|(^ *|= *)%time +", re.MULTILINE)
_KERNEL_MAGIC = re.compile(r"\s*%%(?:cuda|triton)[ \t]+(\w+)")
_FUNCTIONS = ast.FunctionDef, ast.AsyncFunctionDef, ast.Lambda
_COMPREHENSIONS = ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp


class Check(NamedTuple):
    """A plain call: a statement of its own, with the task's id written out."""

    task: str
    arguments: str  # an expression for the tuple of its answers
    parts: tuple[frozenset[str], ...]  # the names that each of those reads

    @property
    def reads(self) -> frozenset[str]:
        return frozenset().union(*self.parts)


@dataclass(frozen=True)
class Statement:
    text: str  # without its comments
    sets: frozenset[str] = frozenset()  # on some path
    replaces: frozenset[str] = frozenset()  # on every path, so their earlier values are lost
    reads: frozenset[str] = frozenset()
    reads_later: frozenset[str] = frozenset()  # when a function that it defines is called
    alters: frozenset[str] = frozenset()  # as in `x[0] = 1`, or through `global x`
    calls: str | None = None  # if it is only a call, as in `x.y()`, the name that starts it
    module: str | None = None  # if it is an import
    is_definition: bool = False  # of a function, a class or a kernel
    is_constant: bool = False  # it sets names to numbers or strings
    is_blank: bool = False  # `x = ...`, or a function that still ends in its `raise` line
    is_endless: bool = False
    names_check: bool = False  # anywhere in it, called or not
    aliases_of_check: frozenset[str] = frozenset()  # as in `import check as c`
    check: Check | None = None


def _root(node: ast.AST) -> str | None:
    """The `x` of `x.y[0].z()`."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node.id if isinstance(node, ast.Name) else None


def _uses(node: ast.AST) -> Iterator[tuple[str, str]]:
    """Each name that it does not keep to itself, after the field of `Statement` that lists it."""
    inner = [use for child in ast.iter_child_nodes(node) for use in _uses(child)]
    if isinstance(node, _FUNCTIONS):
        shared = {name for x in ast.walk(node) if isinstance(x, ast.Global) for name in x.names}
        own = {x.arg for x in ast.walk(node.args) if isinstance(x, ast.arg)}
        own |= {name for use, name in inner if use == "sets"} - shared
        inner = [("reads_later", name) for _, name in inner if name not in own]
        inner += [("alters", name) for name in shared]
        for head in node.args, *getattr(node, "decorator_list", []):
            inner += _uses(head)
    elif isinstance(node, _COMPREHENSIONS):
        own = {name for loop in node.generators for _, name in _uses(loop.target)}
        inner = [*(x for x in inner if x[1] not in own), *_uses(node.generators[0].iter)]
    elif isinstance(node, ast.For):
        own = {name for use, name in _uses(node.target) if use == "sets"}
        inner = [*(x for x in inner if x[0] != "reads" or x[1] not in own), *_uses(node.iter)]
    elif isinstance(node, ast.ClassDef):
        inner = [x for x in inner if x[0] != "sets"]
    yield from inner
    match node:
        case ast.Name(id=name, ctx=context):
            yield "reads" if isinstance(context, ast.Load) else "sets", name
        case ast.FunctionDef() | ast.AsyncFunctionDef() | ast.ClassDef():
            yield "sets", node.name
        case ast.alias():
            yield "sets", node.asname or node.name.partition(".")[0]
        case ast.AugAssign(target=ast.Name(id=name)):
            yield "reads", name
        case (
            ast.Attribute(ctx=ast.Store() | ast.Del()) | ast.Subscript(ctx=ast.Store() | ast.Del())
        ):
            if root := _root(node):
                yield "alters", root


def _names(node: ast.AST) -> dict[str, frozenset[str]]:
    uses = list(_uses(node))
    return {
        kind: frozenset(name for use, name in uses if use == kind)
        for kind in ("sets", "reads", "reads_later", "alters")
    }


def _plain_check(node: ast.stmt) -> Check | None:
    """Only its arguments are kept, so it does not matter what `check` names in the notebook."""
    match node.value if isinstance(node, ast.Expr | ast.Assign) else None:
        case ast.Call(
            func=ast.Name(id="check") | ast.Attribute(attr="check"),
            args=[ast.Constant(value=str(task)), *answers],
            keywords=[],
        ):
            parts = tuple(x["reads"] | x["reads_later"] for x in map(_names, answers))
            return Check(task, ast.unparse(ast.Tuple(answers, ast.Load())), parts)
    return None


def _names_check(node: ast.AST) -> bool:
    return any("check" in (getattr(x, "id", ""), getattr(x, "attr", "")) for x in ast.walk(node))


def _aliases_of_check(node: ast.stmt) -> frozenset[str]:
    match node:
        case ast.ImportFrom(names=names):
            return frozenset(x.asname for x in names if x.name == "check" and x.asname)
        case ast.Assign(value=ast.Name(id="check")):
            return _names(node)["sets"]
    return frozenset()


def _has(node: ast.AST, *kinds: type) -> bool:
    return any(isinstance(each, kinds) for each in ast.walk(node))


def _is_blank(node: ast.stmt) -> bool:
    match node:
        case ast.Assign(value=ast.Constant(value=value)):
            return value is ...
        case ast.FunctionDef(body=[*_, ast.Raise(exc=ast.Name(id="NotImplementedError"))]):
            return not _has(node, ast.Return)
    return False


def _is_endless(node: ast.stmt) -> bool:
    match node:
        case ast.While(test=ast.Constant(value=value)):
            return bool(value) and not _has(node, ast.Break, ast.Raise)
    return False


def _callee(node: ast.stmt) -> str | None:
    match node:
        case ast.Expr(value=ast.Call(func=ast.Name(id="print" | "display"), args=shown)) if any(
            _has(each, ast.Call) for each in shown
        ):
            return None  # as in `print(values.pop())`, which does more than show
        case ast.Expr(value=ast.Call() as call):
            return _root(call)
    return None


def _statement(node: ast.stmt) -> Statement:
    names = _names(node)
    is_definition = isinstance(node, ast.FunctionDef | ast.ClassDef)
    is_certain = is_definition or isinstance(node, ast.Assign | ast.ImportFrom)
    module = None
    if isinstance(node, ast.Import | ast.ImportFrom):
        module = getattr(node, "module", None) or node.names[0].name
    return Statement(
        ast.unparse(node),
        sets=names["sets"],
        replaces=names["sets"] if is_certain else frozenset(),
        reads=names["reads"],
        reads_later=names["reads_later"],
        alters=names["alters"],
        calls=_callee(node),
        module=module,
        is_definition=is_definition,
        is_constant=isinstance(node, ast.Assign) and isinstance(node.value, ast.Constant),
        is_blank=_is_blank(node),
        is_endless=_is_endless(node),
        names_check=_names_check(node),
        aliases_of_check=_aliases_of_check(node),
        check=_plain_check(node),
    )


@lru_cache(4096)  # most cells are the same for a whole class
def statements(cell: str) -> tuple[Statement, ...] | None:
    """None, if the cell is not valid Python."""
    cell = _TIMING_MAGIC.sub(r"\1", cell.replace("\r\n", "\n"))
    try:
        with warnings.catch_warnings(action="ignore"):
            python = TransformerManager().transform_cell(cell)
            if kernel := _KERNEL_MAGIC.match(cell):
                name = frozenset([kernel[1]])
                return (Statement(python, sets=name, replaces=name, is_definition=True),)
            return tuple(map(_statement, ast.parse(python).body))
    except Exception:  # besides SyntaxError, the parsers raise others on null bytes or deep nesting
        return None
