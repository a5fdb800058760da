"""Which of the user's lines an instruction came from."""

from pathlib import PurePath

from companion.emulator.checking.findings import Line, Where
from companion.emulator.ptx.syntax import Location, Position

PTX_FILE = "<ptx>"  # stands in where PTX has no lines of source


def _is_library(file: str) -> bool:
    """NVIDIA's headers, the system's, or the inside of numba or Triton."""
    parts = PurePath(file.replace("\\", "/").lower()).parts
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint(parts)
    if is_installed and not {"nvidia", "numba", "numba_cuda", "triton"}.isdisjoint(parts):
        return True
    for place, part in enumerate(parts):
        if (part == "cuda" or part.startswith("cuda-1")) and "include" in parts[place:]:
            return True
    return file.startswith(("/usr/include", "/usr/lib/gcc", "__nv_nvrtc", "<string>", "<built-in>"))


class LineTracker:
    """Follows a function's `.loc` directives. An inlined line names the call that brought it."""

    def __init__(self, files: dict[int, str]) -> None:
        self._files = {number: file for number, file in files.items() if not _is_library(file)}
        self._calls: dict[Position, Where] = {}
        self.latest: Where = ()

    def move_to(self, location: Location) -> None:
        callers: Where = ()
        if location.inlined_at:
            callers = self._calls.get(location.inlined_at) or self._own(location.inlined_at)
        self._calls[location.position] = where = self._own(location.position) + callers
        self.latest = where or self.latest  # code that the compiler has merged has line 0

    def _own(self, position: Position) -> Where:
        file, number, _ = position
        return (Line(self._files[file], number),) if number and file in self._files else ()

    def where(self, ptx_line: int, is_kernel: bool) -> Where:
        """Empty in a library's own function, which takes the line of its caller."""
        if self.latest or (self._files and not is_kernel):
            return self.latest
        return (Line(PTX_FILE, ptx_line),)
