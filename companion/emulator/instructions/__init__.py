"""The meaning of each PTX instruction, by family. Importing a family enters it in the table."""

from companion.emulator.instructions import (
    async_copy,
    bits,
    comparison,
    control,
    conversion,
    floating,
    integer,
    memory,
    tensor,
    video,
    warp,
    wmma,
)

__all__ = [
    "async_copy",
    "bits",
    "comparison",
    "control",
    "conversion",
    "floating",
    "integer",
    "memory",
    "tensor",
    "video",
    "warp",
    "wmma",
]
