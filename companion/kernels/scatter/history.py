"""CANN's ScatterElementsV2 before and after ops-nn merge request 10096, in our own code.

Lesson 02 computes its diff from these two, and learners answer with its line numbers.
"""

from companion.kernels.combining import MEAN, REPLACE
from companion.kernels.scatter.plan import Plan


def before(reduction: int, include_self: bool, is_16_bit: bool) -> Plan:
    needs_counts = reduction != REPLACE
    widens = is_16_bit and needs_counts
    return Plan(counted=needs_counts, widened=widens)


def merged(reduction: int, include_self: bool, is_16_bit: bool) -> Plan:
    is_reduction = reduction != REPLACE
    needs_counts = is_reduction and (reduction == MEAN or not include_self)
    widens = is_16_bit and is_reduction
    return Plan(counted=needs_counts, widened=widens)
