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
        "core cannot exceed 67 tokens a second, however good the kernels are.",
        slips={
            7.5: "That allows one byte for each weight. How many bytes are in 16 bits?",
            30: "That allows four bytes for each weight. The arithmetic is in float32, but which "
            "type is read from memory?",
            0.015: "That is in seconds. Give milliseconds.",
            15_000: "That is in microseconds. Give milliseconds.",
            450: "The 135 million are those of all 30 layers together.",
        },
        nudge="Divide the weights' bytes by the bandwidth. 18 GB/s is 18 MB a millisecond.",
        tolerance=0.01,  # with the exact count of weights, it is 14.95
    ),
    "bound": Choice(
        {
            "bytes": "Work out both. How long do 270 MB take, at 3,000 MB a millisecond?",
            "launches": "The bytes take 0.09 ms. The launches take 363 × 5 µs = 1.8 ms, which is "
            "20 times as long. The same program is memory-bound on the CPU, and launch-bound on "
            "the GPU.",
        },
        right="launches",
    ),
    "predict": Code("dispatches, launch_us, bytes_per_us", grading.grade_prediction),
    "overall": Code("share, gain", grading.grade_overall),
    "penalty": Code("logits, tokens, penalty", grading.grade_penalty),
    "which": Choice(
        {
            "strided writes": "They save 30 launches and 0.05 MB. Is there a larger saving?",
            "hit counts": "Skipping them saves clearing 0.2 MB, which takes this core about 10 µs.",
            "launch rule": "It chooses the shape of a GPU's blocks, and a CPU has no blocks.",
            "fusion": "It saves 1.4 MB, or 0.08 ms, and 181 launches. But with the super kernel "
            "still on, how many of those launches would Python have to make?",
            "super kernels": "Without a super kernel, Python makes all 363 launches, and at 5 µs "
            "each they take about 1.8 ms. No other change saves a tenth of that.",
        },
        right="super kernels",
    ),
    "review": Review(
        if_approved="defensible, if the project serves GPUs or other programs that rely on this "
        "kernel. A good approval still asks for the title to say what was measured.",
        if_changes_requested="defensible: the title claims what the benchmark does not show, and "
        "the 200 lines must be maintained for years. A good request names the missing timing.",
        evidence=r"\d|per ?cent|hundredth",
        missing="Put a number in your comment: the norms' share, or the gain that you expect.",
    ),
    "cache-bytes": Number(
        right=46_080,
        working="It is 30 layers × 2 × 192 values × 4 bytes. After about "
        "5,800 tokens, the KV cache is "
        "as large as the weights, and each new token reads all of it.",
        slips={
            23_040: "Half is missing. There are keys and values, and a float32 has 4 bytes.",
            11_520: "That is the number of values. How many bytes does each take?",
            1_536: "That is one layer. Each layer has a KV cache of its own.",
        },
        nudge="Multiply the layers, the values that each keeps for a token, and their size.",
    ),
}
