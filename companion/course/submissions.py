"""The answers that `check` was last given for each task, since the notebook's kernel started."""

from collections.abc import Sequence
from typing import Any


class Submission:
    def __init__(self, answers: Sequence[Any], variables: dict[str, Any]) -> None:
        self._answers, self._variables = answers, variables
        self._names = [{x for x, value in variables.items() if value is each} for each in answers]

    def now(self, *names: str) -> list[Any]:
        """The answers. One that the variable so named held follows it, if it is set again."""
        return [
            self._variables.get(name, ...) if name in held_by else answer
            for name, held_by, answer in zip(names, self._names, self._answers, strict=True)
        ]


LATEST: dict[str, Submission] = {}
