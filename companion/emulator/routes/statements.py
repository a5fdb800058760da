"""Which names a Python file's top-level statements set and use."""

import ast
import copy
from collections.abc import Iterator
from pathlib import Path

from companion.emulator.errors import CompileError

_SCOPES = ast.FunctionDef, ast.Lambda, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp
_CHANGES = "append", "extend", "insert", "add", "update"


def parse(text: str, file: str) -> list[ast.stmt]:
    try:
        return ast.parse(text, file).body
    except SyntaxError as error:
        quoted = (error.text or "").strip()
        raise CompileError(f"line {error.lineno}: {error.msg}\n  {quoted:.300}") from None


def read(path: Path) -> list[ast.stmt]:
    """An import of several names becomes one for each, so that only those in use are followed."""
    body: list[ast.stmt] = []
    for statement in parse(path.read_text("utf-8-sig", "replace"), str(path)):
        if isinstance(statement, ast.Import | ast.ImportFrom):
            for alias in statement.names:
                body.append(single := copy.copy(statement))
                single.names = [alias]
        elif not (isinstance(statement, ast.If) and "__main__" in ast.unparse(statement.test)):
            body.append(statement)
    return body


def names_set(node: ast.AST) -> Iterator[str]:
    """Or changed, as by `configs.append(...)`."""
    match node:
        case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
            yield name
        case ast.alias(name=name, asname=other):
            yield other or name.partition(".")[0]
        case ast.Name(name, ast.Store()) | ast.Subscript(ast.Name(name), _, ast.Store()):
            yield name
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), method))) if method in _CHANGES:
            yield name
        case _ if not isinstance(node, _SCOPES):
            for child in ast.iter_child_nodes(node):
                yield from names_set(child)


def names_used(node: ast.AST) -> set[str]:
    """Without a function's own variables."""
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    used = set().union(*map(names_used, ast.iter_child_nodes(node)))
    if isinstance(node, _SCOPES):
        inner = list(ast.walk(node))
        used -= {x.arg for x in inner if isinstance(x, ast.arg)}
        used -= {x.id for x in inner if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}
    if isinstance(node, ast.FunctionDef):  # these are worked out before it has any
        used = used.union(*map(names_used, [*node.decorator_list, *node.args.defaults]))
    return used


def packages_imported(statement: ast.stmt) -> set[str]:
    """A relative import's is the empty name."""
    found = set()
    for node in ast.walk(statement):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            found.add("." * node.level + (node.module or ""))
    return {name.partition(".")[0] for name in found}


def called(decorator: ast.expr) -> str:
    return ast.unparse(decorator.func if isinstance(decorator, ast.Call) else decorator)


def jitted(node: ast.AST) -> Iterator[ast.FunctionDef]:
    """Its Triton functions, apart from those inside other functions."""
    if isinstance(node, ast.FunctionDef):
        if any(called(x) in ("triton.jit", "jit") for x in node.decorator_list):
            yield node
    elif not isinstance(node, ast.ClassDef):
        for child in ast.iter_child_nodes(node):
            yield from jitted(child)
