"""The cause of a refusal by numba's compiler, whose own message can run to hundreds of lines."""

import linecache
import re

_PLACE = re.compile(r'File "(.+?)", line (\d+)')
_OVERLOAD_SAYS = re.compile(r"raised a specific error:\s*(?:\w+: )?(.+)")
_FAILED_CALL = re.compile(r"No implementation of function .*?\s*>>> (.+)", re.DOTALL)
_FIRST_LINE = re.compile(r"^(?!Failed in .* pipeline|Internal error at)\s*(\S.*)", re.MULTILINE)


def _quoted(text: str) -> str:
    return f"`{text.splitlines()[0][:200].rstrip(':. ')}`"


def _reason(text: str, error: Exception) -> str:
    """The most exact that the message has."""
    if re.match(r"No implementation of function .*(shared|local)\.array", text):
        return "the shape of a shared or local array must be a constant, with no arithmetic on it"
    if found := _OVERLOAD_SAYS.search(text):
        return _quoted(found[1])
    if found := _FAILED_CALL.search(text):
        return f"nothing takes {_quoted(found[1])}"
    found = _FIRST_LINE.search(text)
    return _quoted(found[1] if found else type(error).__name__)


def why_refused(error: Exception) -> str:
    """One reason, and the line that numba gives with it."""
    text = re.sub(r"\x1b\[\d+m", "", str(error))
    reason, place = _reason(text, error), _PLACE.search(text)
    if place and (line := linecache.getline(place[1], int(place[2])).strip()):
        return f"{reason} at line {place[2]}, `{line}`."
    return f"{reason}."
