"""Lesson 11's tables: what each format costs, and the counts and times of its kernel."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from companion.bench import perplexity
from companion.course.figures import EMULATED, MEASURED
from companion.course.quantised_weights import kernels
from companion.course.quantised_weights.kernels import VERSIONS, Shape
from companion.course.quantised_weights.on_a_gpu import TIMED
from companion.course.reading import Markdown, table
from companion.course.recording import label, recorded
from companion.hardware.floats import BFLOAT16
from companion.kernels.formats.matrix import quantize

LESSON, COUNTED, MOST_COMPARED = "quantised_weights", Shape(8, 1024), 16


def _bits_and_error(name: str) -> tuple[float, float]:
    """For normally distributed weights. The error is the root mean square, over the weights'."""
    weights = np.random.default_rng(0).normal(size=(64, 1024))
    stored: Any = weights.astype(BFLOAT16) if name == "bfloat16" else quantize(weights, name)
    decoded = stored.astype(np.float32) if name == "bfloat16" else stored.dequantize()
    error = np.linalg.norm(decoded - weights) / np.linalg.norm(weights)
    return 8 * stored.nbytes / weights.size, float(error)


def formats() -> Markdown:
    recording, rows = json.loads(perplexity.RECORDING.read_text("utf-8")), []
    for name, model in recording["formats"].items():
        bits, error = _bits_and_error(name)
        size, score = f"{model['weight_bytes'] / 1e6:.0f} MB", f"{model['perplexity']:.1f}"
        rows.append([name, f"{bits:g}", f"{error:.1%}", size, score])
    source = (
        f"Bits and error: {MEASURED}. Size and perplexity: recorded on {recording['date']}, for "
        f"{recording['model']} and {recording['tokens']} tokens"
    )
    return table(["Format", "bits a weight", "error", "model's size", "perplexity"], rows, source)


def compare(version: str, words: Sequence[Any]) -> Markdown:
    """What a version makes of a few words, with the right level after each wrong one."""
    given = kernels.as_words(words, MOST_COMPARED)
    lookup = kernels.look_up(version, given)
    rows = [
        [f"`0x{word:08X}`", *(str(a) if a == b else f"**{a}**, not {b}" for a, b in pairs)]
        for word, pairs in zip(given, np.stack([lookup.got, lookup.want], 2), strict=True)
    ]
    return table([f"Levels from {version}", *(f"code {i}" for i in range(8))], rows, EMULATED)


def counts() -> Markdown:
    rows = []
    for version in VERSIONS:
        run, is_right = kernels.multiply(version, COUNTED)
        figures = run.counts.instructions, run.counts.load_sectors, len(run.findings)
        rows.append([version, *(f"{x:,}" for x in figures), "right" if is_right else "wrong"])
    heads = [f"{COUNTED} weights", "PTX instructions", "load sectors", "findings", "product"]
    return table(heads, rows, EMULATED)


def wrong_words() -> Markdown:
    rows = [[name, f"{count:,}"] for name, count in recorded(LESSON)["wrong words"].items()]
    return table(["Version", f"wrong words, of all {2**32:,}"], rows, label(LESSON))


def median_us(version: str, shape: Shape) -> float:
    return float(np.median(recorded(LESSON)["times_us"][str(shape)][version]))


def timings() -> Markdown:
    recording, rows = recorded(LESSON), []
    for shape in TIMED:
        before, merged = (median_us(version, shape) for version in VERSIONS)
        times = (f"{time_us:.2f} µs" for time_us in (before, merged, before - merged))
        verdict = "right" if all(recording["is right"][str(shape)].values()) else "wrong"
        rows.append([str(shape), *times, f"{before / merged:.2f}×", verdict])
    series = (times for each in recording["times_us"].values() for times in each.values())
    spread = max(np.ptp(times) / np.median(times) for times in series)
    source = f"{label(LESSON)}; medians of rounds that differ by at most {spread:.1%}"
    return table(["Weights", *VERSIONS, "saved", "gain", "products"], rows, source)
