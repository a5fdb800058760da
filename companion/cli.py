"""The `kernel-review` command.

Only the chosen command is imported, so `start` is quick and `doctor` runs on a broken install.
"""

import argparse
import io
import os.path
import sys
from argparse import ArgumentParser
from collections.abc import Callable, Sequence
from pathlib import Path

from companion.commands.set_up import load

DEFAULT_FOLDER = "~/kernel-review-lessons"


def _path(text: str) -> Path:
    if not text.strip():
        raise argparse.ArgumentTypeError("the path is empty")
    try:
        return Path(text).expanduser().resolve()
    except RuntimeError as error:  # an unknown ~user, or a loop of links
        raise argparse.ArgumentTypeError(f"cannot follow {text!r}: {error}") from None


def _start(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="?", type=_path, default=DEFAULT_FOLDER, metavar="FOLDER",
        help=f"where you work; your edits there are never overwritten (default: {DEFAULT_FOLDER})",
    )  # fmt: skip
    parser.add_argument("--copy-only", action="store_true", help="do not open JupyterLab")
    parser.add_argument(
        "--no-solutions", action="store_true",
        help="deliver no solved notebooks, and remove unedited ones; the package still has them",
    )  # fmt: skip


def _learner(text: str) -> Path:
    """A link is not followed, because its own name may be the learner's."""
    if not text.strip():
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(os.path.abspath(os.path.expanduser(text)))  # noqa: PTH100, PTH111


def _csv(parser: ArgumentParser) -> None:
    parser.add_argument(
        "--csv", type=_path, dest="csv_file", metavar="FILE",
        help="also save the table; it may replace an earlier one, and nothing else",
    )  # fmt: skip


def _progress(parser: ArgumentParser) -> None:
    parser.add_argument(
        "folder", nargs="*", type=_learner, default=[_learner(DEFAULT_FOLDER)], metavar="FOLDER",
        help=f"one prints a line, and several print a row each (default: {DEFAULT_FOLDER})",
    )  # fmt: skip
    _csv(parser)


def _grade(parser: ArgumentParser) -> None:
    parser.epilog = "It runs the learners' code, so use an account with no rights."
    parser.add_argument(
        "folders", nargs="+", type=_learner, metavar="FOLDER",
        help="a learner's folder of lessons, or their home",
    )  # fmt: skip
    _csv(parser)


def _doctor(parser: ArgumentParser) -> None:
    """It has no arguments."""


def _bench(parser: ArgumentParser) -> None:
    from companion.bench.runner import SUITES

    def topic(text: str) -> str:
        if text.lower() not in SUITES:
            raise argparse.ArgumentTypeError(f"there is no topic {text!r}; try {', '.join(SUITES)}")
        return text.lower()

    parser.add_argument(
        "topics", nargs="*", type=topic, metavar="TOPIC",
        help=f"any of {', '.join(SUITES)} (default: all)",
    )  # fmt: skip
    parser.add_argument("--device", type=str.lower, choices=["cpu", "gpu"], default="cpu")
    parser.add_argument(
        "--json", type=_path, dest="result_file", metavar="FILE", help="also save the results"
    )


def _compare(parser: ArgumentParser) -> None:
    parser.add_argument(
        "files", nargs="+", metavar="FILE", help="a file from `bench --json`, or a pattern"
    )
    parser.add_argument(
        "--case", default="", metavar="TEXT",
        help="a topic, or part of a case's name (default: the case that most files have)",
    )  # fmt: skip
    parser.add_argument(
        "--plot", type=_path, default="compare.png", dest="plot_file", metavar="PNG",
        help="may replace an earlier plot, and nothing else (default: compare.png)",
    )  # fmt: skip


def _generate(parser: ArgumentParser) -> None:
    from companion.kernels.formats import quantised_formats
    from companion.llama import SMOLLM2

    parser.add_argument("prompt", metavar="PROMPT")
    parser.add_argument(
        "--model", metavar="NAME",
        help=f"a folder, or a name such as {SMOLLM2} (default: small, with random weights)",
    )  # fmt: skip
    parser.add_argument(
        "--chat", action="store_true", help="answer PROMPT through the model's chat template"
    )
    parser.add_argument(
        "--quantize", type=str.lower, choices=quantised_formats(), help="the weights' format"
    )
    parser.add_argument("--max-tokens", type=int, default=64, metavar="N", help="(default: 64)")
    parser.add_argument("--device", type=str.lower, choices=["cpu", "gpu"], default="cpu")


# Each names a module of companion.commands and its function, with a summary and its arguments.
COMMANDS: dict[str, tuple[str, Callable[[ArgumentParser], None]]] = {
    "start": ("copy the lessons and open JupyterLab", _start),
    "progress": ("show how far you are, or a whole class is", _progress),
    "grade": ("run a class's saved answers again, and mark them", _grade),
    "doctor": ("check the set-up and compile the kernels", _doctor),
    "bench": ("time the kernels against other libraries", _bench),
    "compare": ("pool result files in one table and plot", _compare),
    "generate": ("continue a text, on the course's kernels", _generate),
}


def _chosen_command(words: Sequence[str]) -> str:
    parser = ArgumentParser(
        prog="kernel-review", description="A course on reviewing kernel pull requests."
    )
    commands = parser.add_subparsers(required=True, dest="name", metavar="COMMAND")
    for name, (summary, _) in COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser.parse_args(words[:1]).name


def _run(words: Sequence[str]) -> int:
    name = _chosen_command(words)
    command = getattr(load(f"companion.commands.{name}"), name)
    summary, add_arguments = COMMANDS[name]
    parser = ArgumentParser(prog=f"kernel-review {name}", description=summary)
    add_arguments(parser)
    return command(**vars(parser.parse_args(words[1:])))


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every console can show µ and ³
    try:
        return _run(sys.argv[1:] if argv is None else argv)
    except (OSError, RuntimeError, ValueError) as error:
        print(f"kernel-review: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
