"""The answers. If you are sitting the exam, stop reading here."""

from companion.course.review_exam.key import Answer, Origin
from companion.course.second_exam.trial import Fault

LLAMA_CPP, FLAG_GEMS = "ggml-org/llama.cpp", "flagos-ai/FlagGems"
LESSONS = {
    "Races": "08-races",
    "Memory traffic": "09-memory-traffic",
    "Triton offsets": "10-triton-offsets",
    "Quantised weights": "11-quantised-weights",
    "Attention": "12-attention",
}
KEY = {
    "column-sums": Answer(
        Fault.UNDEFINED_BEHAVIOUR,
        "The old mask guarded the columns as well as the rows. When `width` is ragged, the plain "
        "loads run on into the rows below. If too few rows are left below the last whole tile, as "
        "when `rows` is a multiple of 16, they read past the end of `x`. No test has both "
        "conditions.",
        "Reading Triton",
        Origin(
            FLAG_GEMS,
            76,
            "runs a softmax's whole tiles with no mask, and masks only the last. That loop's tiles "
            "have one dimension, and the fault is ours.",
        ),
    ),
    "solve": Answer(
        None,
        "Each row of `known` belongs to one warp, so `__syncwarp` orders all of its accesses. Only "
        "`matrix` is shared between warps, and the spare warps return after they have filled "
        "their part of it and passed its barrier. A warp returns whole or not at all.",
        "Explore",
        Origin(
            LLAMA_CPP,
            17703,
            "also uses the fact that a system's unknowns belong to one warp. It moves them from "
            "shared memory into that warp's registers.",
        ),
    ),
    "key-scores": Answer(
        Fault.WRONG_RESULT,
        "The scale also kept the float16 sums small. Without it they are √`size` times as large, "
        "so they overflow at 65,504 on inputs that the old kernel handled. Scaling an infinity in "
        "float32 comes too late. The author's values are all far too small to show it.",
        "Break",
        Origin(
            LLAMA_CPP,
            17875,
            "goes the other way. To mend an overflow in float16 dot products, it divides the query "
            "by 4 before them, and multiplies by 4 afterwards in float32.",
        ),
    ),
    "store-keys": Answer(
        Fault.UNDEFINED_BEHAVIOUR,
        "`slot * width` multiplies two int32s, so it wraps at 2³¹ before the 64-bit `columns` is "
        "added. `targets` has the right type and the wrong value, and the store lands before the "
        "start of the cache. The author's largest cache is under 60 MB.",
        "Explore",
        Origin(
            LLAMA_CPP,
            14551,
            "adds a CUDA kernel that writes rows at given indices. Its indices and strides all "
            "have 64 bits, and the fault is ours.",
        ),
    ),
    "unpack": Answer(
        None,
        "The constant adds copies of four bits, shifted by 4, 11, 18 and 25. They are seven places "
        "apart, so they never overlap and nothing carries. Bit j of the copy at 7j + 4 lands at "
        "8j + 4, which the mask keeps. The trick has only 16 inputs, so you can try them all.",
        "Break",
        Origin(
            LLAMA_CPP,
            19624,
            "unpacks the sign bits of three quantised formats by copying them into every byte of "
            "a word, in place of separate shifts and masks.",
        ),
    ),
    "log-sum-exp": Answer(
        None,
        "The sum so far is rescaled whenever the maximum rises, and no exponent is ever positive. "
        "An online softmax can compute −∞ − (−∞), which is NaN, when a whole tile is ruled out. "
        "This one cannot, because its maximum starts from a finite number.",
        "Explore",
        Origin(
            FLAG_GEMS,
            360,
            "gives `log_softmax` a running maximum and sum. Its maximum starts at −∞, so it has a "
            "special case for that.",
        ),
    ),
    "short-filter": Answer(
        Fault.FALSE_CLAIM,
        "A column takes as many wavefronts as the greatest common divisor of 32 and the pitch. "
        "With 5 or 13 taps that is 4, and with 9 it is 8, so the gain is 8× or 4×. The values are "
        "right and the patch is worth having, and an odd pitch would earn its claim.",
        "Explore",
        Origin(
            LLAMA_CPP,
            20128,
            "stages a short convolution through shared memory, with a row of steps and overhang "
            "for each channel. The claim is ours.",
        ),
    ),
    "route": Answer(
        Fault.UNDEFINED_BEHAVIOUR,
        "The winner's number also broke ties. If two experts share the best score, both lanes now "
        "write to the same place in `chosen`, which is a race, and both drop out, so one of them "
        "is never used. Random float32 scores almost never tie, but rounded ones often do.",
        "Predict",
        Origin(
            LLAMA_CPP,
            16130,
            "adds a fused kernel for routing. It shuffles the expert's number with its score, and "
            "gives a tie to the lower number. The fault is ours.",
        ),
    ),
    "apply-mask": Answer(
        None,
        "The cast comes after a sum, but before the product, so the product has 64 bits. The "
        "contract keeps both of the narrow results below 2³¹: `first + row` is about two billion "
        "at most, and `row * width` is under 131,072.",
        "Explore",
        Origin(
            LLAMA_CPP,
            23610,
            "mends an overflow in the offset of an attention mask's row, with a cast on one factor "
            "of that product.",
        ),
    ),
    "running-total": Answer(
        Fault.UNDEFINED_BEHAVIOUR,
        "The second barrier protected `totals` as well as the carry. Without it, a fast warp can "
        "write its total for the next turn while a slow one is still reading this turn's. That "
        "race needs two warps and two turns, and no test has both.",
        "Explore",
        Origin(
            LLAMA_CPP,
            18343,
            "speeds up a cumulative sum, and drops a barrier from its loop. Four days later, 18448 "
            "mended a race on the carry by moving a barrier to that place.",
        ),
    ),
}
