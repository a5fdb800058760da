"""A cause is stated only when it is proven."""

import importlib
import itertools

import pytest

from companion.course.checker import LESSONS
from companion.course.specification import Specification, as_number

SPECIFICATIONS = {
    f"{lesson}.{name}": value
    for lesson, folder in LESSONS.items()
    if folder != "second_exam"  # which is marked by the first exam's code
    for name, value in vars(importlib.import_module(f"companion.course.{folder}.grading")).items()
    if isinstance(value, Specification)
}
DOUBLING = Specification(
    [1, 2, 3], lambda f, x: as_number(f(x)), lambda x: 2 * x, {lambda x: x * x: "squares."}
)


@pytest.mark.parametrize("name", SPECIFICATIONS)
def test_the_cases_tell_each_mistake_from_the_right_code_and_from_the_others(name):
    """Where two mistakes behave alike, the first would be named for both."""
    specification = SPECIFICATIONS[name]
    assert specification.fault(specification.right) is None
    for mistake, text in specification.mistakes.items():
        assert specification.fault(mistake).endswith(text)


def test_the_smallest_failing_case_is_given_with_its_proven_cause():
    assert DOUBLING.fault(lambda x: x**2) == (
        "With 1, the result should be 2 and is 1.\n"
        "On every case, it behaves exactly like code that squares."
    )


@pytest.mark.parametrize("results", [*itertools.product([1], [4, 5], [6, 8])])
def test_agreeing_with_a_mistake_on_some_cases_proves_nothing(results):
    assert DOUBLING.fault(lambda x: results[x - 1]) == "With 1, the result should be 2 and is 1."
