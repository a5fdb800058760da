"""Building right and wrong answers by editing the text of a right one."""

import textwrap

import numpy as np

from companion.course import cuda


def edited(text, *changes):
    """The function `answer` that `text` defines, after each (old, new) replacement."""
    text = textwrap.dedent(text)
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    names = {"np": np, "cuda": cuda}
    exec(text, names)
    return names["answer"]
