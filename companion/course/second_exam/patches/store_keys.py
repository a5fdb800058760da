"""Writing each new token's key to its slot in a paged KV cache."""

from typing import Any

import numpy as np

from companion.course.review_exam.patch import Case, Claim, Expected, Field, is_whole, whole
from companion.course.second_exam.patch import (
    MOST_BYTES,
    ONLY_TOUCHED_PAGES,
    Contract,
    Launch,
    Patch,
    filled_with_wholes,
    is_list_of,
    kernel_in,
    whole_values_of,
)
from companion.course.triton_offsets.lazy_memory import untouched
from companion.kernels.reduce.plan import ceil_div

BLOCK, MOST_TOKENS, LAST_SLOT = 1024, 32, 2**31 - 1
_LEVELS = 1, 255  # no key is 0, as the cache is before it is written


def _cache_rows(slots: Any, page_size: int) -> int:
    return ceil_div(int(max(slots)) + 1, page_size) * page_size


def _run(kernel: Any, slots: Any, width: int, page_size: int, values: Any) -> Launch:
    keys = filled_with_wholes(values, *_LEVELS, len(slots), width).astype(np.uint8)
    cache = untouched((_cache_rows(slots, page_size), width), np.uint8)
    slots = np.array(slots, np.int32)
    run = kernel[(len(slots),)](keys, slots, cache, width, page_size, BLOCK=BLOCK, general=True)
    return Launch(run, cache[slots])


def _expect(slots: Any, width: int, page_size: int, values: Any) -> Expected:
    return Expected(filled_with_wholes(values, *_LEVELS, len(slots), width).astype(np.float64), 0)


def _objection(slots: Any, width: int, page_size: int, values: Any) -> str | None:
    if len(set(slots)) < len(slots):
        return "Two tokens have the same slot. The contract gives each token a slot of its own."
    if (size := _cache_rows(slots, page_size) * width) > MOST_BYTES:
        return f"That cache would have {size:,} bytes, and it may have {MOST_BYTES:,}."
    return None


PATCH = Patch(
    name="store-keys",
    title="Do not split a slot into page and place",
    description="We divide each slot by the page size, only to multiply it back on the next line. "
    "Our pages lie end to end, so a slot is simply a row of the cache, and both the division and "
    "the remainder can go. The cast has moved from `page` to `columns`, so `targets` is still "
    "a vector of 64-bit offsets.",
    rig=Contract(
        "Triton offsets",
        "Each token's key is a row of `width` bytes, which one program copies to the token's own "
        f"slot in `cache`. `slots` holds int32s, and `BLOCK` is {BLOCK:,}. The cache has just "
        f"enough pages for the highest slot. {ONLY_TOUCHED_PAGES}",
        {
            "slots": Field(
                "Each token's row of `cache`",
                f"a list of 1 to {MOST_TOKENS} whole numbers from 0 to {LAST_SLOT:,}",
                lambda given: is_list_of(given, lambda x: is_whole(x, 0, LAST_SLOT), MOST_TOKENS),
            ),
            "width": whole("Bytes in a key", 1, BLOCK),
            "page_size": whole("Slots in a page", 1, 256),
            "values": whole_values_of("`keys`", *_LEVELS),
        },
        _run,
        _expect,
        _objection,
    ),
    old=kernel_in("store_keys.triton"),
    changes=[
        ("    page, place = slot // page_size, slot % page_size\n", ""),
        ("tl.arange(0, BLOCK)", "tl.arange(0, BLOCK).to(tl.int64)"),
        ("page.to(tl.int64) * page_size * width + place * width", "slot * width"),
    ],
    tests=[
        Case(slots=[0, 17, 5], width=128, page_size=16),
        Case(slots=[255, 256], width=1024, page_size=256),
        Case(slots=[100000, 3], width=576, page_size=48),
        Case(slots=[9], width=7, page_size=1, values=[1, 255]),
    ],
    claim=Claim(
        "a page has more than one slot",
        lambda case: case["page_size"] > 1,
        "PTX instructions",
        1.05,
        Case(slots=[40, 41, 42, 43], width=1024, page_size=16),
    ),
)
