"""What the emulator refuses. A fault in a kernel that it can run is a finding, not an error."""


class Refusal(ValueError):
    """The cause is in the message, so a notebook shows that and no traceback."""

    def _render_traceback_(self) -> list[str]:
        return [f"{type(self).__name__}: {self}"]


class CompileError(Refusal):
    """A compiler refused the source."""


class PtxError(Refusal):
    """The PTX is malformed, or uses something that the emulator lacks."""
