"""What every lesson's notebook imports. Each lesson also has a module of its own here."""

from companion.course.checker import check
from companion.course.measure import benchmark, race
from companion.course.simulator import simulate
from companion.hardware.cuda import cuda

__all__ = ["benchmark", "check", "cuda", "race", "simulate"]
