"""What `review` gives: a verdict, and Markdown to paste into a pull request."""

import re
from dataclasses import astuple, dataclass

from companion.emulator.checking.findings import ENDLESS, MISALIGNED, OUT_OF_BOUNDS, Counts
from companion.emulator.checking.stories import counted
from companion.emulator.comparing import Side
from companion.emulator.report import HEADS

_CODE = re.compile(r"(`[^`|<>]+`)")
# ASCII punctuation that can be markup, and the colon or dot that would make a link or an emoji.
_MARKUP = re.compile(r"[!#$&*<>@\[\\\]^_`{|}~\x00-\x1f\x7f]|(?<=www)\.|:(?! )")
_NOT_TIMINGS = (
    "Findings and counts come from running the kernels' PTX on a CPU. They are not GPU timings."
)
_STRAYED = (
    "- The emulator reads zeros for a load out of bounds, and drops such a store, so a GPU's "
    "values may differ."
)


def _escaped(text: str) -> str:
    return _MARKUP.sub(lambda found: f"&#{ord(found[0])};", text)


def as_text(text: object) -> str:
    """For Markdown. Only `code` stays markup, and inside that nothing else can be."""
    parts = _CODE.split(" ".join(str(text).split()))
    parts[::2] = map(_escaped, parts[::2])
    return "".join(parts)


def _findings(name: str, side: Side) -> list[str]:
    if side.launches and not side.findings:
        launches = "its launch" if len(side.launches) == 1 else f"{len(side.launches)} launches"
        return [f"- {name}: no findings in {launches}."]
    return [
        f"- {name}: **{finding.kind.replace('_', ' ')}**. {as_text(finding.story)}"
        for finding in side.findings
    ]


def _table(before: Counts, after: Counts) -> list[str]:
    rows = []
    for head, old, new in zip(HEADS, astuple(before), astuple(after), strict=True):
        if old or new:
            change = f"{new / old - 1:+.0%}" if old else ""
            rows.append(f"| {head} | {old:,} | {new:,} | {change} |")
    heads = ["", "| Emulated count | before | after | change |", "|:-|-:|-:|-:|"]
    return heads + rows if rows else []


@dataclass(frozen=True)
class Outcome:
    """One case. A difference is None where the two agree."""

    before: Side
    after: Side
    differences: dict[str, str | None]  # the last is the one that decides
    times_us: dict[str, list[float]]
    speed: str  # what the times say, if there are any
    has_broken_reference: bool = False

    @property
    def ok(self) -> bool:
        return not self.after.findings and not [*self.differences.values()][-1]

    @property
    def failed_before(self) -> bool:
        is_wrong = self.differences.get("before and the reference")
        return bool(self.before.findings or self.before.error or is_wrong)

    @property
    def raised_alike(self) -> bool:
        return bool(self.after.error) and self.before.error == self.after.error

    def markdown(self) -> list[str]:
        if self.raised_alike and not self.has_broken_reference:
            lines = [f"- before and after both {as_text(self.after.error)}."]
            return lines + _findings("before", self.before) + _findings("after", self.after)
        lines = []
        for pair, difference in self.differences.items():
            verdict = f"**differ**: {as_text(difference)}" if difference else "agree"
            lines.append(f"- {pair}: {verdict}.")
        lines += _findings("before", self.before) + _findings("after", self.after)
        if self.speed:
            lines.append(f"- {self.speed}")
        kinds = {finding.kind for finding in self.before.findings + self.after.findings}
        if OUT_OF_BOUNDS in kinds and any(self.differences.values()):
            lines.append(_STRAYED)
        if kinds & {OUT_OF_BOUNDS, MISALIGNED, ENDLESS} or self.before.error or self.after.error:
            return lines  # some of its accesses were never counted, which would look like a gain
        return lines + _table(self.before.counts, self.after.counts)


@dataclass(frozen=True, repr=False)
class Review:
    cases: dict[str, Outcome]

    @property
    def ok(self) -> bool:
        return all(case.ok for case in self.cases.values())

    def _headline(self) -> str:
        """Others will read it, so it must not blame a patch for the reviewer's own slip."""
        cases, of_all = self.cases.values(), counted(len(self.cases), "case")
        if broken := sum(case.has_broken_reference for case in cases):
            return (
                f"**There is no verdict: the reference raised an error in {broken} of {of_all}.**"
            )
        if alike := sum(case.raised_alike for case in cases):
            return (
                f"**There is no verdict: in {alike} of {of_all}, the old code and the new raised "
                "the same error.** Check the inputs and the launch."
            )
        if not (failing := [case for case in cases if not case.ok]):
            return f"**The patch passes {'its' if len(cases) == 1 else 'all'} {of_all}.**"
        headline = f"**The patch fails {len(failing)} of {of_all}.**"
        if both := sum(case.failed_before for case in failing):
            headline += f" The old code fails {both} of those too."
        return headline

    def markdown(self) -> str:
        lines = [self._headline()]
        for name, case in self.cases.items():
            sign, title = "✓" if case.ok else "✗", as_text(name.replace("`", "'"))
            lines += ["", f"**{sign} {title}**", "", *case.markdown()]
        if any(case.before.launches or case.after.launches for case in self.cases.values()):
            lines += ["", _NOT_TIMINGS]
        return "\n".join(lines)

    __repr__ = _repr_markdown_ = markdown
