"""Lesson 06's tasks, by the second half of their ids."""

from companion.course.real_model import grading
from companion.course.tasks import Choice, Code, Number, Task
from companion.course.verdicts import Review

_CHANGES = "strided writes", "hit counts", "launch rule", "fusion", "super kernels"

TASKS: dict[str, Task] = {
    "first-guess": Choice(
        dict.fromkeys(_CHANGES, "You will switch it off at minute 40, and see what it was worth.")
    ),
    "floor": Number(
        right=15,
        working="135 million weights of 2 bytes are 270 MB, and 270 MB ÷ 18 GB/s is 15 ms. So that "
        "core cannot pass 67 tokens a second, however good the kernels.",
        slips={
            7.5: "That is one byte a weight. How many has a bfloat16?",
            30: "That is four bytes a weight. The arithmetic is float32, but what is in memory?",
            0.015: "That is in seconds. Give milliseconds.",
            15_000: "That is in microseconds. Give milliseconds.",
            450: "The 135 million are those of all 30 layers together.",
        },
        nudge="Find the bytes, and divide by the bytes a second. 18 GB/s is 18 MB a millisecond.",
        tolerance=0.01,  # with the exact count of weights, it is 14.95
    ),
    "bound": Choice(
        {
            "bytes": "Work out both. How long do 270 MB take, at 3,000 MB a millisecond?",
            "launches": "The bytes take 0.09 ms, and the launches 363 × 15 µs = 5.4 ms: 60 times "
            "as long. One program is memory-bound on the CPU, and launch-bound on the GPU.",
        },
        right="launches",
    ),
    "predict": Code("dispatches, launch_us, bytes_per_us", grading.grade_prediction),
    "overall": Code("share, gain", grading.grade_overall),
    "penalty": Code("logits, tokens, penalty", grading.grade_penalty),
    "which": Choice(
        {
            "strided writes": "They save 30 launches and 0.05 MB. Is there a larger saving?",
            "hit counts": "They save clearing 0.2 MB of counters: some 10 µs at this core's rate.",
            "launch rule": "It chooses the shape of a GPU's blocks. A CPU has none.",
            "fusion": "It saves 1.4 MB, or 0.08 ms, and 181 launches. But with the super kernel "
            "still on, how many of those launches were being paid for?",
            "super kernels": "Without one, all 363 launches come from Python: about 1.8 ms at 5 µs "
            "each. No other switch is worth a tenth of that.",
        },
        right="super kernels",
    ),
    "review": Review(
        if_approved="defensible, if the project serves GPUs or other programs that lean on this "
        "kernel. A good approval still asks for the title to say what was measured.",
        if_changes_requested="defensible: the title claims what the benchmark does not show, and "
        "the 200 lines must be kept up for years. A good request names the timing that it lacks.",
        evidence=r"\d|per ?cent|hundredth",
        missing="Put a number in your comment: the norms' share, or the gain that you expect.",
    ),
    "cache-bytes": Number(
        right=46_080,
        working="30 layers × 2 × 192 values × 4 bytes. After about 5,800 tokens, the cache is as "
        "large as the weights, and each new token reads it all.",
        slips={
            23_040: "Half is missing. There are keys and values, and a float32 has 4 bytes.",
            11_520: "That is the number of values. How many bytes has each?",
            1_536: "That is one layer. Each has a cache of its own.",
        },
        nudge="Multiply the layers, the values that each keeps for a token, and their size.",
    ),
}
