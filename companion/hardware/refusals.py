"""The cause of a refusal by numba's compiler, whose own message can run to hundreds of lines."""

import linecache
import re

_PLACE = re.compile(r'File "(.+?)", line (\d+)')
# Where the reason is, the most exact first: an overload's own words, the call, or the first line.
_REASONS = (
    re.compile(r"raised a specific error:\s*(?:\w+: )?(.+)"),
    re.compile(r"No implementation of function .*?\s*>>> (.+)", re.DOTALL),
    re.compile(r"^(?!Failed in .* pipeline|Internal error at)\s*(\S.*)", re.MULTILINE),
)


def why_refused(error: Exception) -> str:
    """One reason, and the line that numba gives with it."""
    text = re.sub(r"\x1b\[\d+m", "", str(error))
    found = next(filter(None, (pattern.search(text) for pattern in _REASONS)), None)
    reason = found[1].splitlines()[0][:200].rstrip(":. ") if found else type(error).__name__
    reason = f"nothing takes `{reason}`" if found and found.re is _REASONS[1] else f"`{reason}`"
    if re.match(r"No implementation of function .*(shared|local)\.array", text):
        reason = "the shape of a shared or local array must be a constant, with no arithmetic on it"
    for file, number in _PLACE.findall(text)[:1]:
        if line := linecache.getline(file, int(number)).strip():
            return f"{reason} at line {number}, `{line}`."
    return f"{reason}."
