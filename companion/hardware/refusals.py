"""The cause of a refusal by numba's compiler, whose own message can run to hundreds of lines."""

import linecache
import re

_PLACE = re.compile(r'File "(.+?)", line (\d+)')
_PREAMBLE = re.compile(r"Failed in .* pipeline|Internal error at")


def why_refused(error: Exception) -> str:
    """The first reason that numba gives, and the line that it gives with it."""
    text = re.sub(r"\x1b\[\d+m", "", str(error))
    reasons = (line.strip() for line in text.splitlines() if not _PREAMBLE.match(line))
    reason = next(filter(None, reasons), type(error).__name__)[:200].rstrip(":. ")
    for file, number in _PLACE.findall(text)[:1]:
        if line := linecache.getline(file, int(number)).strip():
            return f"`{reason}` at line {number}, `{line}`."
    return f"`{reason}`."
