"""Generating `data/ptx`, which lets Part II run where there is no compiler.

python -m companion.course.shipping [LESSON ...]

A lesson's `variants.py` has `ship()`, which loads every kernel that the lesson can show, and
launches those in Triton. This needs the `triton` extra, but no GPU.
"""

import importlib
import shutil
import sys

from companion.course import cells
from companion.emulator.compilers import nvidia, shipped
from companion.emulator.kernel import choose
from companion.emulator.ptx.parser import Module
from companion.resources import PACKAGE

LESSONS = sorted(path.parent.name for path in PACKAGE.glob("course/*/variants.py"))


def needed(lesson: str) -> dict[str, shipped.Compiled]:
    cells.loaded.cache_clear()
    with shipped.collecting() as asked:
        importlib.import_module(f"{__package__}.{lesson}.variants").ship()
    return asked


def main(lessons: list[str]) -> None:
    for lesson in lessons or LESSONS:
        folder = shipped.FOLDER / lesson
        shutil.rmtree(folder, ignore_errors=True)
        shipped.files.cache_clear()
        folder.mkdir(parents=True)
        for key, compiled in needed(lesson).items():
            symbol = choose(Module(compiled.ptx), compiled.symbol).name
            registers = nvidia.registers(compiled.ptx, symbol)
            compiled._replace(registers=registers).write(folder / f"{key}.ptx")


if __name__ == "__main__":
    main(sys.argv[1:])
