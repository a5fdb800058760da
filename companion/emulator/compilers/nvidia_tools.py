"""NVRTC and the assembler, as a program: a job as JSON in, and its result as JSON out.

It runs in a process of its own, so that a source which hangs or crashes a compiler costs only that.
It imports nothing of the package, so that it starts quickly.
"""

import json
import sys
from typing import Any

MOST_BYTES = 4 << 30


def compile_cpp(
    source: str, file: str, name: str | None, options: list[str], headers: dict[str, str]
) -> dict[str, Any]:
    from cuda import pathfinder
    from cuda.bindings import nvrtc

    def fetched(what: str) -> str:
        buffer = b" " * getattr(nvrtc, f"nvrtcGet{what}Size")(program)[1]
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return buffer.rstrip(b"\0").decode(errors="replace")

    folders = filter(None, map(pathfinder.find_nvidia_header_directory, ("cudart", "cccl")))
    flags = [flag.encode() for flag in (*options, *(f"-I{folder}" for folder in folders))]
    files, texts = [x.encode() for x in headers], [x.encode() for x in headers.values()]
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), file.encode(), len(files), texts, files)
    if name:
        nvrtc.nvrtcAddNameExpression(program, name.encode())
    (status,) = nvrtc.nvrtcCompileProgram(program, len(flags), flags)
    if status != nvrtc.nvrtcResult.NVRTC_SUCCESS:
        return {"log": fetched("ProgramLog") or status.name}
    symbol = name and nvrtc.nvrtcGetLoweredName(program, name.encode())[1].decode()
    return {"ptx": fetched("PTX"), "symbol": symbol}


def assemble(ptx: str, symbol: str, architecture: str) -> dict[str, Any]:
    from cuda.bindings import nvjitlink

    options = [
        f"-arch={architecture}",
        "-verbose",
        "-Xptxas=-v",
        "-no-cache",
        f"-kernels-used={symbol}",
    ]
    linker, text = nvjitlink.create(len(options), options), ptx.encode() + b"\0"
    try:
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, text, len(text), "kernel.ptx")
        nvjitlink.complete(linker)
        kind = "info"
    except nvjitlink.nvJitLinkError:
        kind = "error"
    log = bytearray(getattr(nvjitlink, f"get_{kind}_log_size")(linker))
    getattr(nvjitlink, f"get_{kind}_log")(linker, log)
    return {"log": log.rstrip(b"\0").decode(errors="replace")}


def _limit_memory() -> None:
    if sys.platform == "linux":
        import resource

        _, hard = resource.getrlimit(resource.RLIMIT_DATA)
        if hard == resource.RLIM_INFINITY or hard > MOST_BYTES:
            resource.setrlimit(resource.RLIMIT_DATA, (MOST_BYTES, hard))


if __name__ == "__main__":
    _limit_memory()
    job = json.load(sys.stdin)
    json.dump(assemble(**job) if sys.argv[1] == "assemble" else compile_cpp(**job), sys.stdout)
