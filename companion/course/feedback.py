"""What a check tells the learner."""

import html
import re
from dataclasses import dataclass, field, replace
from enum import Enum

from IPython import get_ipython
from IPython.display import display


class Status(Enum):
    """Each has a word and a symbol as well as a colour."""

    PASSED = "Passed", "✓", "#009E73"
    NOT_YET = "Not yet", "✗", "#D55E00"
    NOT_ATTEMPTED = "Not attempted", "○", "#888888"
    NOTED = "Noted", "✎", "#0072B2"  # an opinion, which has no wrong answer


def as_html(text: str) -> str:
    """Plain text, in which only `code` and line breaks are marked up. It may quote the learner."""
    return re.sub(r"`([^`]+)`", r"<code>\1</code>", html.escape(text)).replace("\n", "<br>")


@dataclass(frozen=True, repr=False)
class Feedback:
    status: Status
    message: str
    printed: str = ""  # by the learner's code
    shown_in: int | None = field(default=None, compare=False)  # the number of that run of a cell

    def shown_for(self, task_id: str) -> "Feedback":
        """Show it now, wherever the call stands in its cell, and labelled for `progress`."""
        if (shell := get_ipython()) is None:
            return self
        self._show({"kernel-review": {"task": task_id}})
        return replace(self, shown_in=shell.execution_count)

    def _show(self, metadata: dict[str, dict[str, str]]) -> None:
        forms = {"text/plain": repr(self), "text/html": self._repr_html_()}
        display(forms, raw=True, metadata=metadata)

    def _ipython_display_(self) -> None:
        if self.shown_in != get_ipython().execution_count:  # or a last line would show it twice
            self._show({})

    def __repr__(self) -> str:
        return f"{self.status.value[0]}. {self.message}\n{self.printed}".rstrip()

    def _repr_html_(self) -> str:
        word, symbol, colour = self.status.value
        printed = f"<br>Your code printed:<pre>{html.escape(self.printed)}</pre>" * bool(
            self.printed
        )
        return (
            '<div class="tex2jax_ignore mathjax_ignore" style="max-width:52em;padding:.5em .8em;'
            f'line-height:1.5;border-left:4px solid {colour};background:{colour}1a">'
            f"<b>{symbol} {word}.</b> {as_html(self.message)}{printed}</div>"
        )


def passed(message: str) -> Feedback:
    return Feedback(Status.PASSED, message)


def not_yet(message: str) -> Feedback:
    return Feedback(Status.NOT_YET, message)


def not_attempted(message: str) -> Feedback:
    return Feedback(Status.NOT_ATTEMPTED, message)
