"""C++ given as text, by NVRTC; and registers, by the assembler."""

import importlib.util
import json
import re
import subprocess
import sys
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from companion.emulator import limits
from companion.emulator.compilers.headers import HEADERS, PRELUDE
from companion.emulator.compilers.shipped import Compiled, shipped_or
from companion.emulator.errors import CompileError

SOURCE_FILE = "kernel.cu"  # what a text is called in messages
ARCHITECTURE = 80
MOST_MESSAGE_LINES = 24
NO_COMPILER = (
    "NVIDIA's compiler is not installed. It has wheels only for Linux and Windows, where the "
    "default install brings it. Without it you can run a lesson's C++ as it is given, any PTX, and "
    "any Python kernel. Each exercise in C++ also accepts the Python twin that is printed beside it"
)


def has_compiler() -> bool:
    return all(importlib.util.find_spec(name) for name in ("cuda", "cuda.bindings"))


def first_errors(log: str) -> str:
    """The start of a compiler's message, without the warnings before its first error."""
    lines = [line[:300] for line in log.strip().splitlines()]
    lines = lines[next((i for i, line in enumerate(lines) if "error" in line.lower()), 0) :]
    if len(lines) > MOST_MESSAGE_LINES:
        lines[MOST_MESSAGE_LINES:] = ["[cut]"]
    return "\n".join(lines)


def _run_tool(tool: str, **job: Any) -> dict[str, Any]:
    if not has_compiler():
        raise CompileError(NO_COMPILER)
    command = [sys.executable, "-P", str(Path(__file__).with_name("nvidia_tools.py")), tool]
    given, most = json.dumps(job).encode(), limits.COMPILE_SECONDS["NVRTC"]
    try:
        done = subprocess.run(command, input=given, capture_output=True, timeout=most)
    except subprocess.TimeoutExpired:
        raise CompileError(f"the compiler was stopped after {most} s, which is the limit") from None
    if done.returncode:
        cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        raise CompileError(f"the compiler crashed, or ran out of memory. {cause:.300}")
    return json.loads(done.stdout)


def _compile(source: str, name: str | None, options: list[str]) -> Compiled:
    job = {"source": source, "file": SOURCE_FILE, "options": options, "headers": HEADERS}
    result = _run_tool("compile_cpp", name=name, **job)
    if "ptx" not in result:
        raise CompileError(first_errors(result["log"]))
    own = rf'(\.file\s+\d+\s+")[^"]*\b{re.escape(SOURCE_FILE)}"'  # NVRTC adds the working folder
    ptx = re.sub(r'(\.file\s+\d+\s+")[^"]*/(site-packages/nvidia/)', r"\1\2", result["ptx"])
    return Compiled(re.sub(own, rf'\1{SOURCE_FILE}"', ptx), result["symbol"])


def compile_text(source: str, name: str | None, flags: Sequence[str]) -> Compiled:
    """The compiler needs the name only if it is a template's."""
    options = [
        f"-arch=compute_{ARCHITECTURE}",
        "-lineinfo",
        "-default-device",
        f"-include={PRELUDE}",
        *flags,
    ]
    template = "".join(name.split()) if name and "<" in name else None
    name = name if template else None
    return shipped_or(partial(_compile, source, name, options), source, template, options, HEADERS)


@lru_cache(64)
def registers(ptx: str, symbol: str) -> int:
    ptx = re.sub(r"index\.check[^;]*;", "", ptx)
    log = _run_tool("assemble", ptx=ptx, symbol=symbol, architecture=f"sm_{ARCHITECTURE}")["log"]
    found = re.search(rf"'{re.escape(symbol)}'.*?[Uu]sed (\d+) registers", log, re.DOTALL)
    if not found:
        raise CompileError(first_errors(log))
    return int(found[1])
