"""One warp's online softmax, for one query. The cost is the bytes of the keys and the values.

A lane takes a piece of 8 columns, so a team of neighbouring lanes covers a key, and the warp's
teams take different keys. Each team keeps a softmax of its own, and they are joined at the end.
"""

from functools import cache
from typing import Any

import numpy as np

from companion.hardware.cuda import cuda, device_function
from companion.hardware.limits import ALL_LANES, WARP
from companion.hardware.ptx import convert, each, values_at
from companion.hardware.tensor_cores import exp2
from companion.hardware.words import WIDEN_CHUNK, as_floats, larger, load_words, rounded_product
from companion.kernels.nn.formulas import LOG2_E, ZERO
from companion.kernels.nn.jobs import (
    BFLOAT16_BITS,
    FLOAT16_BITS,
    IS_FLOAT16,
    IS_FLOAT32,
    OUTER_SIDES,
    Operand,
)
from companion.kernels.nn.ops.attention.tiling import NOTHING_YET, keys_seen

AXES = 4  # sequence, token, shared head, and which of its heads
PIECE, IN_FLIGHT = 8, 4
MASKED = np.float32(-np.inf)


@device_function
def length_at(at: int, is_listed: int, extra: int, capacity: int) -> int:
    """A count that is not listed in memory follows from the strides: it is its own address."""
    return keys_seen(values_at(at, np.int64)[0] if is_listed else at, extra, capacity)


@device_function
def divide(number: int, by: int) -> tuple:
    """`divmod`, for numbers that are not negative. A division takes some forty instructions."""
    if number < by:
        return 0, number
    quotient = np.int64(np.uint64(number) // np.uint64(by))
    return quotient, number - quotient * by


@device_function
def indices_of(x: Operand, row: int) -> tuple:
    """A row's index along each of AXES. It is the same for all operands, so it is found once."""
    rest, first = divide(row, x.job[OUTER_SIDES])
    rest, second = divide(rest, x.job[OUTER_SIDES + 1])
    fourth, third = divide(rest, x.job[OUTER_SIDES + 2])
    return first, second, third, fourth


@device_function
def start_at(x: Operand, indices: tuple) -> int:
    address = x.address
    for axis in range(AXES):
        address += indices[axis] * x.job[x.place + axis]
    return address


@device_function
def from_lane(value: Any, distance: int) -> Any:
    """That of the lane whose number differs from ours in the bit `distance`."""
    return cuda.shfl_xor_sync(ALL_LANES, value, distance)


@device_function
def zero(_: int) -> Any:
    return ZERO


@device_function
def _team_bits(width: int) -> int:
    """A team has 2 to this power of lanes."""
    return 32 - cuda.clz(np.int32((width - 1) // PIECE))


@device_function
def _value(j: int, stored: Any, start: int, step: int, count: int) -> Any:
    found = values_at(start + j * step, stored)[0] if j < count else stored(0)
    return convert(found, np.float32)


@device_function
def _any_piece(x: Operand, start: int, column: int, is_wanted: bool) -> tuple:
    """The type is tested once, and not between the loads."""
    piece = start + column * x.step, x.step, x.width - column if is_wanted else 0
    if x.kind == IS_FLOAT32:
        return each(PIECE, _value, (np.float32, *piece))
    if x.kind == IS_FLOAT16:
        return each(PIECE, _value, (FLOAT16_BITS, *piece))
    return each(PIECE, _value, (BFLOAT16_BITS, *piece))


@device_function
def _as_they_are(piece: tuple) -> tuple:
    return piece


@device_function
def _eight_words(x: Operand, start: int, column: int, is_wanted: bool) -> tuple:
    first = load_words(start + 4 * column, is_wanted & (column < x.width))
    return first + load_words(start + 4 * column + 16, is_wanted & (column + 4 < x.width))


@device_function
def _four_words(x: Operand, start: int, column: int, is_wanted: bool) -> tuple:
    return load_words(start + 2 * column, is_wanted & (column < x.width))


@device_function
def _eight_floats(words: tuple) -> tuple:
    return as_floats(words[:4]) + as_floats(words[4:])


def _reading(stored: str | None) -> tuple[Any, Any, int]:
    """How to load a piece, how to make floats of it, and how many keys a team has in flight."""
    if stored is None:
        return _any_piece, _as_they_are, 1
    if stored == "float32":
        return _eight_words, _eight_floats, IN_FLIGHT
    return _four_words, WIDEN_CHUNK[stored], IN_FLIGHT


@device_function
def _plus_other_lanes(k: int, dots: tuple, distance: int) -> Any:
    return dots[k] + from_lane(dots[k], distance)


@cache
def summer_for(stored: str | None) -> Any:
    """`stored` names the type of the keys, if 16-byte loads divide their rows. None takes any."""
    load, widen, in_flight = _reading(stored)

    @device_function
    def piece(k: int, x: Operand, start: int, step: int, column: int, left: int, teams: int) -> Any:
        return load(x, start + k * step, column, k * teams < left)

    @device_function
    def dot(k: int, query: tuple, pieces: tuple) -> Any:
        key, total = widen(pieces[k]), ZERO
        for j in range(PIECE):
            total += query[j] * key[j]
        return total

    @device_function
    def score(k: int, dots: tuple, factor: Any, left: int, teams: int) -> Any:
        """It is rounded before the largest is taken from it, so that the largest leaves 0."""
        return rounded_product(dots[k], factor) if k * teams < left else MASKED

    @device_function
    def add_value(k: int, scores: tuple, largest: Any, pieces: tuple, sums: Any) -> Any:
        weight, value = exp2(scores[k] - largest), widen(pieces[k])
        for j in range(PIECE):
            sums[j] += weight * value[j]
        return weight

    @device_function
    def sum_keys(
        queries: Operand, keys: Operand, values: Operand, indices: tuple, seen: int, stride: int,
        factor: Any, part: int, parts: int, sums: Any,
    ) -> tuple:  # fmt: skip
        """Over one part of the keys. Gives the largest score, in powers of 2, and the total weight.

        Lane i gets the weighted values of the columns from PIECE * i on, in `sums`.
        """
        lane, bits = cuda.threadIdx.x % WARP, _team_bits(queries.width)
        lanes, teams = 1 << bits, WARP >> bits
        column, team = PIECE * (lane & lanes - 1), lane >> bits
        own_keys, own_values = start_at(keys, indices), start_at(values, indices)
        query = _any_piece(queries, start_at(queries, indices), column, True)
        largest, total, start = NOTHING_YET, ZERO, part * teams * in_flight
        for j in range(PIECE):
            sums[j] = ZERO
        while start < seen:
            at, step, left = (start + team) * stride, teams * stride, seen - start - team
            # Every load is issued before any is needed.
            some_keys = each(in_flight, piece, (keys, own_keys + at, step, column, left, teams))
            some_values = each(
                in_flight, piece, (values, own_values + at, step, column, left, teams)
            )
            dots, distance = each(in_flight, dot, (query, some_keys)), 1
            while distance < lanes:
                dots, distance = each(in_flight, _plus_other_lanes, (dots, distance)), 2 * distance
            scores, previous = each(in_flight, score, (dots, factor * LOG2_E, left, teams)), largest
            for each_score in scores:
                largest = larger(largest, each_score)
            shrink = exp2(previous - largest)  # a larger score scales down what was summed so far
            total *= shrink
            for j in range(PIECE):
                sums[j] *= shrink
            for weight in each(in_flight, add_value, (scores, largest, some_values, sums)):
                total += weight
            start += parts * teams * in_flight
        return _join_teams(lanes, largest, total, sums)

    return sum_keys


@device_function
def _join_teams(distance: int, largest: Any, total: Any, sums: Any) -> tuple:
    while distance < WARP:
        previous, largest = largest, larger(largest, from_lane(largest, distance))
        shrink = exp2(previous - largest)
        total = total * shrink + from_lane(total * shrink, distance)
        for j in range(PIECE):
            sums[j] = sums[j] * shrink + from_lane(sums[j] * shrink, distance)
        distance *= 2
    return largest, total
