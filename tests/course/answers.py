"""Building right and wrong answers by editing the text of a right one."""

import linecache
import textwrap

import numpy as np

from companion.course import cuda


def edited(text, *changes):
    """The function `answer` that `text` defines, after each (old, new) replacement."""
    text = textwrap.dedent(text)
    for old, new in changes:
        assert old in text
        text = text.replace(old, new)
    names, file = {"np": np, "cuda": cuda}, f"<cell {hash(text)}>"
    linecache.cache[file] = 0, None, text.splitlines(keepends=True), file  # as a notebook does
    exec(compile(text, file, "exec"), names)
    return names["answer"]
