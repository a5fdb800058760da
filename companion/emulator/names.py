"""C++'s names for a kernel, its parameters and its variables, which PTX mangles or drops."""

import re
from collections.abc import Iterable

import pycxxfilt

_PRIVATE = re.compile(r"(_INTERNAL_\w+|\(anonymous namespace\)|_GLOBAL__N__\w+)::")
_COMMENT = re.compile(r"//[^\n]*|/\*.*?(\*/|\Z)", re.DOTALL)
_MOST_LISTED, _LONGEST_NAME = 30, 4000


def demangled(symbol: str) -> str:
    try:
        text = pycxxfilt.demangle(symbol) if len(symbol) < _LONGEST_NAME else None
    except ValueError:
        text = None
    return _PRIVATE.sub("", text or symbol)


def _split(text: str, separator: str = ",") -> list[str]:
    """At separators outside any brackets, up to a bracket that closes and was never opened."""
    parts, depth = [""], 0
    for character in text:
        depth += (character in "(<[") - (character in ")>]")
        if depth < 0:
            break
        if character == separator and depth == 0:
            parts.append("")
        else:
            parts[-1] += character
    return [part.strip() for part in parts if part.strip()]


def signature(symbol: str) -> tuple[str, list[str] | None]:
    """A function's name with its template arguments, and its parameters' types if they are known."""
    text = demangled(symbol).removeprefix("void ")
    if not text.endswith(")"):
        return text, None
    backwards = text[-2::-1].translate(str.maketrans("()<>[]", ")(><]["))
    start = len(text) - 1 - len(_split(backwards + "(", "\0")[0] if backwards[0] != ")" else "")
    return text[: start - 1], _split(text[start:])


def short_name(symbol: str) -> str:
    """A variable's, without the function or the namespace that holds it."""
    return re.sub(r"^.*::", "", demangled(symbol))


def _spelling(name: str) -> str:
    """Without what people and compilers write differently: spaces, suffixes, and types in brackets."""
    name = re.sub(r"\([^()]*\)|(?<=\d)[ul]+\b|&(void )?|\b__(?=half|nv_)", "", name)
    return re.sub(r"\s+", "", name)


def matches(name: str, symbols: Iterable[str]) -> list[str]:
    """The kernels that the name spells in full; or failing that, those that it begins to spell."""
    spellings, wanted = {x: _spelling(signature(x)[0]) for x in symbols}, _spelling(name)
    in_full = [x for x in spellings if name in (x, demangled(x)) or wanted == spellings[x]]
    in_full = [
        x for x in in_full if name in (x, demangled(x))
    ] or in_full  # one of several overloads
    start = re.escape(wanted.removesuffix(">")) + (r"[,>]" if "<" in wanted else r"(<|$)")
    return in_full or [x for x in spellings if re.match(r"(\w+::)*" + start, spellings[x])]


def listing(symbols: list[str]) -> str:
    names = [signature(symbol)[0] for symbol in symbols]
    if len(set(names)) < len(names):  # overloads
        names = [*map(demangled, symbols)]
    if len(names) > _MOST_LISTED and len(stems := {name.partition("<")[0] for name in names}) > 1:
        names = sorted(stems)
    more = f", and {len(names) - _MOST_LISTED:,} more" * (len(names) > _MOST_LISTED)
    return ", ".join(f"{name:.200}" for name in names[:_MOST_LISTED]) + more


def declared_parameters(name: str, lines: list[str], first_line: int) -> list[tuple[str, str]]:
    """The type and the name of each, as the source has them near the kernel's first line."""
    text = _COMMENT.sub(" ", "\n".join(lines[max(first_line - 4, 0) : first_line + 60]))
    stem = re.escape(name.partition("<")[0].rpartition("::")[2])
    if not (found := re.search(rf"\b{stem}\s*\(", text)):
        return []
    declarations = (part.partition("=")[0].strip() for part in _split(text[found.end() :]))
    parsed = (
        re.fullmatch(r"(.*[\s*&])(\w+)\s*(\[\w*\])?", each, re.DOTALL) for each in declarations
    )
    return [(x[1].strip() + "*" * bool(x[3]), x[2]) if x else ("", "") for x in parsed]
