"""The meaning of each PTX instruction, by family. Importing a family enters it in the table."""

from companion.emulator.instructions import (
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
)

FAMILIES = bits, comparison, control, conversion, floating, integer, memory, tensor, video, warp
