"""Lesson 10's kernels: the one under review, its fixes, and five patches that look right."""

from pathlib import Path

from companion.course.cells import Cell

DOUBLE, RMS_NORM, BEFORE, TAKE_ROWS, PROBE = (
    Cell.read(Path(__file__).with_name(f"{name}.triton"))
    for name in ("double", "rms_norm", "gram", "take_rows", "probe")
)
SHAPE, TILE = (320, 2560, 3072), 32  # upstream's tensor, and the side of our tiles
DRAWN_BLOCKS, NORM_BLOCK, TAKE_BLOCK = (4, 8, 16), 1024, 128

WIDENED = "batch.to(tl.int64) * stride"
LATE_CAST, UNSIGNED = "(batch * stride).to(tl.int64)", "batch.to(tl.uint32) * stride"
_HELPER = f"\n\n@triton.jit\ndef batch_offset(batch, stride):\n    return {WIDENED}"
_ONLY_WHEN_LARGE = (
    "if stride >= 2**20:\n"
    f"        offset = {WIDENED}\n"
    "    else:\n"
    f"        offset = {LATE_CAST}\n"
    "    return offset"
)

# The helper comes last, so that the kernel's lines keep their numbers.
MERGED = Cell(BEFORE.text + _HELPER).edited(
    *((f"batch * {x}_stride_b", f"batch_offset(batch, {x}_stride_b)") for x in "ac")
)
NARROW_PRODUCTS = {*map(MERGED.line_of, ["i * a_stride_r", "j * a_stride_r", "i * c_stride_r"])}
WIDE_PROGRAM_ID = BEFORE.edited(("tl.program_id(0)", "tl.program_id(0).to(tl.int64)"))
VERSIONS = {"before": BEFORE, "merged": MERGED, "64-bit program id": WIDE_PROGRAM_ID}
SUSPECTS = {
    "A: cast the product": MERGED.edited((WIDENED, LATE_CAST)),
    "B: only the input is that large": MERGED.edited(
        ("batch_offset(batch, c_stride_b)", "batch * c_stride_b")
    ),
    "C: an offset is never negative": MERGED.edited((WIDENED, UNSIGNED)),
    "D: small matrices need no 64 bits": MERGED.edited((f"return {WIDENED}", _ONLY_WHEN_LARGE)),
    "E: simpler masks": MERGED.edited((" & in_row[None, :]", ""), (" & in_row[:, None]", "")),
}
PLOTTED = {
    "before": BEFORE,
    "merged": MERGED,
    "cast the product": MERGED.edited((WIDENED, LATE_CAST)),
    "unsigned 32 bits": MERGED.edited((WIDENED, UNSIGNED)),
}
STORES = {"masked": DOUBLE, "not masked": DOUBLE.edited(("values, mask=inside)", "values)"))}
WRONG_PROBES = {
    text: PROBE.edited((WIDENED, text)) for text in ("batch * stride", LATE_CAST, UNSIGNED)
}


def programs_for(rows: int) -> int:
    """How many `gram` has for each matrix."""
    return (-(-rows // TILE)) ** 2
