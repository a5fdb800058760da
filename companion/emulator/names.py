"""C++'s names for a kernel, its parameters and its variables, which PTX mangles or drops."""

import re
from collections.abc import Iterable
from typing import NamedTuple

import pycxxfilt

_PRIVATE = re.compile(r"(_INTERNAL_\w+|\(anonymous namespace\)|_GLOBAL__N__\w+)::")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?(\*/|\Z)", re.DOTALL)
_DECLARATION = re.compile(r"(?P<type>.*[\s*&])(?P<name>\w+)\s*(?P<brackets>\[\w*\])?", re.DOTALL)
_MOST_LISTED, _LONGEST_NAME = 30, 4000


def demangled(symbol: str) -> str:
    """A plain name is left alone: the demangler would read `f` as the code for `float`."""
    is_mangled = symbol.startswith("_Z") and len(symbol) < _LONGEST_NAME
    try:
        text = pycxxfilt.demangle(symbol) if is_mangled else None
    except ValueError:
        text = None
    return _PRIVATE.sub("", text or symbol)


def _split(text: str) -> list[str]:
    """At commas outside any brackets, up to a bracket that closes and was never opened."""
    parts, depth = [""], 0
    for character in text:
        if character in "(<[":
            depth += 1
        elif character in ")>]":
            depth -= 1
        if depth < 0:
            break
        if character == "," and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def signature(symbol: str) -> tuple[str, list[str] | None]:
    """A function's name with its template arguments, and its parameters' types if it has them."""
    text, depth = demangled(symbol).removeprefix("void "), 0
    if text.endswith(")"):
        for place in reversed(range(len(text))):
            depth += {")": 1, "(": -1}.get(text[place], 0)
            if depth == 0:
                return text[:place], _split(text[place + 1 :])
    return text, None


def short_name(symbol: str) -> str:
    """A variable's, without the function or the namespace that holds it."""
    return demangled(symbol).rpartition("::")[2]


def _spelling(name: str) -> str:
    """Without what people and compilers write differently: spaces, suffixes and casts."""
    name = re.sub(r"\([^()]*\)|(?<=\d)[ul]+\b|&(void )?|\b__(?=half|nv_)", "", name)
    return re.sub(r"\s+", "", name)


def matches(name: str, symbols: Iterable[str]) -> list[str]:
    """The kernels that the name spells in full; or failing that, those that it begins to spell."""
    spellings, wanted = {x: _spelling(signature(x)[0]) for x in symbols}, _spelling(name)
    if exactly := [x for x in spellings if name in (x, demangled(x))]:  # one of several overloads
        return exactly
    if in_full := [x for x in spellings if spellings[x] == wanted]:
        return in_full
    ending = r"[,>]" if "<" in wanted else r"(<|$)"
    pattern = r"(\w+::)*" + re.escape(wanted.removesuffix(">")) + ending
    return [x for x in spellings if re.match(pattern, spellings[x])]


def listing(symbols: list[str]) -> str:
    names = [signature(symbol)[0] for symbol in symbols]
    if len(set(names)) < len(names):  # overloads
        names = [*map(demangled, symbols)]
    if len(names) > _MOST_LISTED and len(stems := {name.partition("<")[0] for name in names}) > 1:
        names = sorted(stems)
    shown = [name[:200] for name in names[:_MOST_LISTED]]
    if len(names) > _MOST_LISTED:
        shown.append(f"and {len(names) - _MOST_LISTED:,} more")
    return ", ".join(shown)


class Declared(NamedTuple):
    """A parameter, as the source has it. Either part is empty if it is not known."""

    c_type: str = ""
    name: str = ""


def _declared(text: str) -> Declared:
    if not (found := _DECLARATION.fullmatch(text.partition("=")[0].strip())):
        return Declared()
    c_type = found["type"].strip()
    return Declared(f"{c_type}*" if found["brackets"] else c_type, found["name"])


def declared_parameters(name: str, lines: list[str], first_line: int) -> list[Declared]:
    """From the source near the kernel's first line."""
    text = _COMMENT.sub(" ", "\n".join(lines[max(first_line - 4, 0) : first_line + 60]))
    stem = re.escape(name.partition("<")[0].rpartition("::")[2])
    if not (found := re.search(rf"\b{stem}\s*\(", text)):
        return []
    return [_declared(part) for part in _split(text[found.end() :])]
