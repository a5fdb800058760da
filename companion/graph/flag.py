"""Four ways to read an environment variable as "fusion is disabled". None means unset."""

import re

NAME = "COMPANION_DISABLE_FUSION"
WORDS = {
    "true": True,
    "yes": True,
    "on": True,
    "false": False,
    "no": False,
    "off": False,
    "": False,
}


def atoi(text: str) -> int:
    """As in C: the integer at the start of the text, or 0 if there is none."""
    found = re.match(r"\s*([+-]?)0*(\d{1,18})", text, re.ASCII)
    return int(found[1] + found[2]) if found else 0


def is_present(value: str | None) -> bool:
    return value is not None  # before


def equals_one(value: str | None) -> bool:
    return value is not None and atoi(value) == 1  # the draft


def is_nonzero(value: str | None) -> bool:
    return value is not None and atoi(value) != 0  # merged


def is_on(value: str | None) -> bool:
    """Ours. A value that it cannot read is an error, never a silent no."""
    text = (value or "").strip().lower()
    if re.fullmatch(r"[+-]?[0-9]+", text):
        return is_nonzero(text)
    if text not in WORDS:
        raise ValueError(
            f"{NAME} is {value!r}; it must be an integer, true or false, yes or no, or on or off"
        )
    return WORDS[text]
