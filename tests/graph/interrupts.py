"""Ctrl-C at every point of a call, in turn."""

import itertools
import sys
from contextlib import suppress

from companion.resources import PACKAGE

FOLDER = str(PACKAGE)


def interrupt(call, point):
    """At that point in the package's code, counting from 0. Gives whether the call got that far.

    Python looks for a signal as a function starts and after a call returns. Those are the points.
    """
    points = itertools.count()

    def profile(frame, event, argument):
        is_point = event in ("call", "return", "c_return")
        if is_point and frame.f_code.co_filename.startswith(FOLDER) and next(points) == point:
            raise KeyboardInterrupt

    with suppress(KeyboardInterrupt):
        try:
            sys.setprofile(profile)
            call()
        finally:
            sys.setprofile(None)
    return next(points) > point
