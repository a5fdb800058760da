"""What lesson 12's checks look for in the learner's own words."""

import re

from companion.course.attention.inputs import LARGEST
from companion.course.rubric import Point, Rubric

_GROUNDS = {
    "the type that is rounded to": r"\b(float|fp|f)[ -]?16\b|\b16.bit|\bhalf2?\b(?! (of|the|an?)\b)"
    r"|2 ?(\*\*|\^) ?[({]?[-−–]1[01]\b|2⁻¹[¹⁰]|1 ?/ ?2,?048"
    r"|\b0\.000(5|4[89])|\b(5|4\.[89]\d*)e-0?4",
    "how many roundings add up": r"\b(32|64|256)\b(?![ -]?bit)|thirty.two|sixty.four"
    r"|\b(each|every|per|once a|twice a|number of) (tile|key)",
}

_NUMBER = r"(?<![\w.])(\d{1,3}(?:,\d{3})+(?!\d)|\d+(?:_\d+)*)(\.\d*)?(e\d\b|k\b)?"
_KEYS = (
    r"(?<![\w.])(\d[\d,_]*k?)(?=[ -]+(?!times)(?:[a-z-]+,? +){0,2}"
    r"(?:keys?|values|tokens?|scores|positions)\b| *[×x*] *\d)"
    r"|\b(?:keys|n|context|length)(?: *[=:] *| is | of )(\d[\d,_]*k?)"
)
_LOGARITHM = r"\bln *[248]\b"  # which a rubric would read as "line 2"
_PAIR = r"[(\[] *(\d[\d_]*) *, *(?=-?\d)"  # as in exercise 8
# Line numbers, and float16's limit unless it is given as the value.
_NO_INPUT = r"\b(lines?|l) *\d+|(?<!value )(?<!values of )(?<!value of )(?<!=)65[,_]?504"

INPUT = Point(_KEYS, "say how many keys, and of what value.")


def grounds_missing(reason: str) -> list[str]:
    """From the reason for a tolerance."""
    return [what for what, x in _GROUNDS.items() if not re.search(x, reason, re.IGNORECASE)]


def _numbers(text: str) -> list[float]:
    parts = re.findall(_NUMBER, text)
    return [float(re.sub("[,_]", "", "".join(each)).replace("k", "e3")) for each in parts]


def _names_an_overflow(comment: str) -> bool:
    """Whether some count of keys, times another of its numbers, is too much for `merged`."""
    text = re.sub(_NO_INPUT, "", comment.lower())
    for count in re.finditer(_KEYS, text):
        keys, others = (
            _numbers(count[0]),
            _numbers(f"{text[: count.start()]} {text[count.end() :]}"),
        )
        if keys and any(value <= LARGEST < keys[0] * value / 2 for value in others):
            return True
    return False


class OverflowRubric(Rubric):
    """Its input must be a number of keys and a value whose sum overflows the merged kernel."""

    def missing(self, comment: str) -> list[str]:
        comment = re.sub(_LOGARITHM, "a logarithm", comment, flags=re.IGNORECASE)
        comment = re.sub(_PAIR, r"(\1 keys of value ", comment)
        lacks = super().missing(comment)
        if re.search(_KEYS, comment, re.IGNORECASE) and not _names_an_overflow(comment):
            lacks.append("The input: give keys and a value whose product is over 2 × 65,504.")
        return lacks
