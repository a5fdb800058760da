"""Lesson 11's kernels: a row of activations times iq4_nl weights, and its table lookup alone."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from companion.course.cells import Cell
from companion.emulator import Run
from companion.kernels.formats import iq4_nl
from companion.kernels.formats.description import BLOCK_SIZE
from companion.kernels.formats.matrix import Quantized, quantize

MERGED = Cell.read(Path(__file__).with_name("product.cu"))
CAST, LOAD, ENTRY = map(MERGED.line_of, ["(const unsigned*)", "t[0]", "__global__"])
LEVELS = np.array(iq4_nl.LEVELS, np.int8)
BLOCK, THREADS = (32, 4), 256
MOST_WORDS = 1 << 18  # of a learner's, to keep the emulator quick
ROUNDED = np.dtype([("scale", np.float32), ("bytes", np.int8, BLOCK_SIZE)])

_BY_PERMUTING = "\n".join(MERGED.lines[CAST - 1 : ENTRY - 3])
_BY_LOADING = """\
  unsigned even = 0, odd = 0;
  for (int at = 0; at < 32; at += 8) {
    even |= (table[word >> at & 15] & 255u) << at;
    odd |= (table[word >> (at + 4) & 15] & 255u) << at;
  }
  return make_int2(even, odd);"""
_EACH_WORD = """\
__global__ void each_word(const unsigned* words, const signed char* table, int2* out, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = look_up(words[i], table);
}"""


def _as_assembly(result: str, x: str, y: str) -> tuple[str, str]:
    return (
        f"const unsigned {result} = __byte_perm({x}, {y}, codes);",
        f'unsigned {result};\n    asm("prmt.b32 %0, %1, %2, %3;" : "=r"({result}) : '
        f'"r"({x}), "r"({y}), "r"(codes));',
    )


VERSIONS = {"before": MERGED.edited((_BY_PERMUTING, _BY_LOADING)), "merged": MERGED}
SUSPECTS = {
    "A: call the instruction directly, which saves a mask": MERGED.edited(
        _as_assembly("lower", "t[0]", "t[1]"), _as_assembly("upper", "t[2]", "t[3]")
    ),
    "B: shift first, and then mask": MERGED.edited(("(codes & 0x8888) >> 1", "codes >> 1 & 0x444")),
    "C: take the halves by a permutation too": MERGED.edited(
        ("word >> 16 * h", "__byte_perm(word, 0, h ? 0x10 : 0x32)")
    ),
    "D: skip the zeros of a sparse matrix": MERGED.edited(
        ("  unsigned levels[2];", "  if (word == 0) return make_int2(0, 0);\n  unsigned levels[2];")
    ),
}
CELLS = VERSIONS | {title[0]: cell for title, cell in SUSPECTS.items()}


def cell_of(version: str) -> Cell:
    """A version by its name, or a suspect by its letter."""
    if version not in CELLS:
        raise ValueError(f"version is {version!r}; it must be one of {', '.join(map(repr, CELLS))}")
    return CELLS[version]


def lookup_alone(cell: Cell) -> Cell:
    """The same `look_up`, on the same lines, under a kernel that gives each thread one word."""
    kept = cell.lines[1 : cell.line_of("__global__") - 1]
    return Cell("\n".join(["%%cuda each_word", *kept, _EACH_WORD]))


# For the widget: it also stores what it works out for the word's low half.
WATCHED = lookup_alone(MERGED).edited(
    ("table) {", "table, uint4* steps) {"),
    ("selector);", "selector);\n    if (h == 0) *steps = {lower, upper, selector, levels[0]};"),
    ("int n)", "int n, uint4* steps)"),
    ("table);", "table, steps);"),
)


def as_words(given: Any, most: int = MOST_WORDS) -> np.ndarray:
    """The text of its error is for the learner."""
    given = list(given) if isinstance(given, set | frozenset) else given
    is_array = isinstance(given, np.ndarray) and given.ndim == 1
    if not (is_array or isinstance(given, list | tuple | range)) or not len(given[:1]):
        raise ValueError("the words must be in a list or a one-dimensional array, and not empty")
    if len(given[most : most + 1]):
        raise ValueError(f"there must be at most {most:,} words")
    if isinstance(given[0], np.ndarray | list | range):
        raise ValueError("it holds arrays, and not words. `np.concatenate` joins them")
    is_signed = is_array and given.dtype == np.int32  # in which a word's top bit is the sign
    words = given.view(np.uint32) if is_signed else given
    if not all(isinstance(x, int | np.integer) and 0 <= x < 2**32 for x in words):
        raise ValueError("each word must be a whole number from 0 to 0xFFFFFFFF")
    return np.array(words, np.uint32)


def codes_of(words: np.ndarray) -> np.ndarray:
    """[word, 8], from the lowest nibble."""
    return words[:, None] >> np.arange(0, 32, 4, dtype=np.uint32) & 15


class Lookup(NamedTuple):
    run: Run
    got: np.ndarray  # [word, 8], in the order of the codes
    want: np.ndarray

    @property
    def wrong(self) -> np.ndarray:
        """The places of the words that have a wrong level."""
        return np.flatnonzero((self.got != self.want).any(1))


def look_up(version: str, words: np.ndarray, table_offset: int = 0) -> Lookup:
    """The table starts that many bytes into its allocation."""
    if table_offset not in range(16):
        raise ValueError(f"table_offset is {table_offset!r}; it must be from 0 to 15")
    table = np.concatenate([np.zeros(table_offset, np.int8), LEVELS])[table_offset:]
    out, kernel = np.zeros((len(words), 2, 4), np.int8), lookup_alone(cell_of(version)).load()
    run = kernel[-(-len(words) // THREADS), THREADS](words, table, out, len(words))
    return Lookup(run, out.swapaxes(1, 2).reshape(-1, 8), LEVELS[codes_of(words)])


class Shape(NamedTuple):
    rows: int
    cols: int

    def __str__(self) -> str:
        return f"{self.rows:,}×{self.cols:,}"

    @property
    def grid(self) -> tuple[int]:
        return (-(-self.rows // BLOCK[1]),)

    @property
    def sizes(self) -> tuple[Any, Any]:
        """The kernel's last two arguments."""
        return np.int32(self.rows), np.int32(self.cols // BLOCK_SIZE)


def operands(shape: Shape) -> tuple[Quantized, np.ndarray, np.ndarray]:
    """w, x and their product. A tall w repeats its first 61 rows, which is quick to make."""
    rng, x = np.random.default_rng(0), np.zeros(shape.cols // BLOCK_SIZE, ROUNDED)
    x["scale"], x["bytes"] = rng.random(len(x)) / 127, rng.integers(-127, 128, x["bytes"].shape)
    few, rows = quantize(rng.normal(size=(61, shape.cols)), "iq4_nl"), np.arange(shape.rows) % 61
    want = few.dequantize() @ (x["scale"][:, None] * x["bytes"]).ravel().astype(np.float64)
    return Quantized(few.blocks[rows], "iq4_nl"), x.view(np.uint8), want[rows]


def is_close(y: np.ndarray, want: np.ndarray) -> bool:
    """The integer sums are exact, so only the float32 total rounds."""
    return bool(np.abs(y - want).max() <= 1e-5 * np.abs(want).max())


def multiply(version: str, shape: Shape) -> tuple[Run, bool]:
    """The run, and whether its product is right."""
    (w, x, want), y = operands(shape), np.full(shape.rows, np.nan, np.float32)
    return cell_of(version).load()[shape.grid, BLOCK](w.blocks, x, y, *shape.sizes), is_close(
        y, want
    )
