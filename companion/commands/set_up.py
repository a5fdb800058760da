"""What a command needs of the machine. Each fault is raised with its fix."""

import importlib
import tempfile
from pathlib import Path
from types import ModuleType

REINSTALL = (
    "In the checkout, run `.uv/bin/uv sync --reinstall` or `pip install --force-reinstall .`"
)


class SetUpError(RuntimeError):
    def __init__(self, fault: str, fix: str) -> None:
        super().__init__(f"{fault}\nFix: {fix}")


def load(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except Exception as error:  # a damaged or mismatched package can raise anything
        fault = f"cannot import {name}: {type(error).__name__}: {error}"
        raise SetUpError(fault, REINSTALL) from error


def require_writable(folder: Path, variable: str, mode: int = 0o777) -> None:
    """`variable` is the environment variable that moves the folder."""
    try:
        folder.mkdir(mode, parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        fault = f"cannot write in {folder}: {error.strerror}"
        raise SetUpError(fault, f"Set {variable} to a folder that you can write.") from None
