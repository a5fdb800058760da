"""The `kernel-review` command."""

import argparse
import io
import sys
from collections.abc import Sequence
from pathlib import Path

from companion.bench.runner import SUITES
from companion.commands.bench import bench
from companion.commands.compare import compare
from companion.commands.doctor import doctor
from companion.commands.generate import generate
from companion.commands.progress import progress
from companion.commands.start import start
from companion.llama import SMOLLM2

DEFAULT_FOLDER = "~/kernel-review-lessons"


def _path(text: str) -> Path:
    if not text.strip():
        raise argparse.ArgumentTypeError("the path is empty")
    return Path(text).expanduser().resolve()


def _topic(text: str) -> str:
    if text.lower() not in SUITES:
        raise argparse.ArgumentTypeError(f"there is no topic {text!r}; try {', '.join(SUITES)}")
    return text.lower()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="kernel-review", description="A course on reviewing kernel pull requests."
    )
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    command = commands.add_parser("start", help="copy the lessons and open JupyterLab")
    command.set_defaults(command=start)
    command.add_argument(
        "folder", nargs="?", type=_path, default=DEFAULT_FOLDER, metavar="FOLDER",
        help=f"where you work; no file there is ever overwritten (default: {DEFAULT_FOLDER})",
    )  # fmt: skip
    command.add_argument("--copy-only", action="store_true", help="do not open JupyterLab")

    command = commands.add_parser("progress", help="print one line on your saved notebooks")
    command.set_defaults(command=progress)
    command.add_argument(
        "folder", nargs="?", type=_path, default=DEFAULT_FOLDER, metavar="FOLDER",
        help=f"where your notebooks are (default: {DEFAULT_FOLDER})",
    )  # fmt: skip

    command = commands.add_parser("doctor", help="check the set-up and compile the kernels")
    command.set_defaults(command=doctor)

    command = commands.add_parser("bench", help="time the kernels against other libraries")
    command.set_defaults(command=bench)
    command.add_argument(
        "topics", nargs="*", type=_topic, metavar="TOPIC",
        help=f"any of {', '.join(SUITES)} (default: all)",
    )  # fmt: skip
    command.add_argument("--device", type=str.lower, choices=["cpu", "gpu"], default="cpu")
    command.add_argument(
        "--json", type=_path, dest="result_file", metavar="FILE", help="also save the results"
    )

    command = commands.add_parser("compare", help="pool result files in one table and plot")
    command.set_defaults(command=compare)
    command.add_argument(
        "files", nargs="+", metavar="FILE", help="a file from `bench --json`, or a pattern"
    )
    command.add_argument(
        "--case", default="", metavar="TEXT",
        help="a topic, or part of a case's name (default: the case that most files have)",
    )  # fmt: skip
    command.add_argument(
        "--plot", type=_path, default="compare.png", dest="plot_file", metavar="PNG",
        help="may replace an earlier plot, and nothing else (default: compare.png)",
    )  # fmt: skip

    command = commands.add_parser("generate", help="continue a text, on the course's kernels")
    command.set_defaults(command=generate)
    command.add_argument("prompt", metavar="PROMPT")
    command.add_argument(
        "--model", metavar="NAME",
        help=f"a folder, or a name such as {SMOLLM2} (default: small, with random weights)",
    )  # fmt: skip
    command.add_argument("--max-tokens", type=int, default=64, metavar="N", help="(default: 64)")
    command.add_argument("--device", type=str.lower, choices=["cpu", "gpu"], default="cpu")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every console can show µ and ³
    options = vars(_parser().parse_args(argv))
    try:
        return options.pop("command")(**options)
    except (OSError, RuntimeError, ValueError) as error:
        print(f"kernel-review: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
