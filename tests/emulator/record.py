"""Record what a real GPU and NVIDIA's tools say, for the tests to compare the emulator with.

python -m tests.emulator.record [forms] [counts] [faults]
"""

import csv
import hashlib
import json
import os
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from tests.emulator import faults, gpu, launches

FOLDER = Path(__file__).with_name("recorded")
METRICS = [
    *(f"l1tex__t_sectors_pipe_lsu_mem_global_op_{op}.sum" for op in ("ld", "st")),
    *(f"l1tex__data_pipe_lsu_wavefronts_mem_shared_op_{op}.sum" for op in ("ld", "st")),
]
TOOLS = "memcheck", "racecheck", "initcheck", "synccheck"
SECONDS = 12  # after which a kernel is taken to hang
MYSELF = [sys.executable, "-m", "tests.emulator.record"]


def save(name, content):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
    (FOLDER / f"{name}.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def forms_on_gpu(some):
    from tests.emulator import harness, operands

    def launch(ptx, *arguments):
        gpu.launch(gpu.from_ptx(ptx, "forms"), operands.BLOCKS, operands.THREADS, *arguments)

    return harness.results_of(some, launch)


def record_forms():
    """A digest of each exact form's results, and the results themselves of an approximate one."""
    from tests.emulator import forms, harness

    results = forms_on_gpu([form for family in forms.families().values() for form in family])
    digests = [harness.digest(x, rows) for x, rows in results.items() if x not in forms.APPROXIMATE]
    np.savez_compressed(
        FOLDER / "forms.npz",
        device=gpu.name(),
        digests=np.frombuffer(b"".join(digests), np.uint8).reshape(len(digests), -1),
        approximate=np.concatenate([results[form] for form in forms.APPROXIMATE]),
    )
    return results


def launch_all():
    every = launches.launches().values()
    functions = gpu.from_cpp(launches.SOURCE, {kernel for kernel, *_ in every})
    for kernel, grid, block, arguments in every:
        gpu.launch(functions[kernel], grid, block, *arguments)


def record_counts():
    command = [
        "ncu",
        "--csv",
        "--clock-control=none",
        "--cache-control=none",
        f"--metrics={','.join(METRICS)}",
    ]
    printed = subprocess.run(
        [*command, *MYSELF, "launch_all"], capture_output=True, text=True, check=True
    ).stdout
    rows = csv.DictReader(line for line in printed.splitlines() if line.startswith('"'))
    values = {
        (int(x["ID"]), x["Metric Name"]): int(x["Metric Value"].replace(",", "")) for x in rows
    }
    counts = {
        name: [values[i, metric] for metric in METRICS]
        for i, name in enumerate(launches.launches())
    }
    save("counts", {"device": gpu.name(), **counts})


def launch_pair(number, version):
    pair = faults.PAIRS[int(number)]
    arguments = pair.arguments()
    function = gpu.from_cpp(pair.source(version == "fixed"), ["k"])["k"]
    gpu.launch(function, pair.grid, pair.block, *arguments)
    print("result", hashlib.sha256(b"".join(x[:1024].tobytes() for x in arguments[:3])).hexdigest())


def _output(command):
    with subprocess.Popen(
        command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True
    ) as child:
        try:
            return child.communicate(timeout=SECONDS)[0]
        except subprocess.TimeoutExpired:
            os.killpg(child.pid, signal.SIGKILL)
            return "hangs"


def _verdicts(number):
    """What a plain run does, and the tools that report anything, for the fault and for its fix."""
    found = {}
    for version in "fixed", "faulty":
        command = [*MYSELF, "launch_pair", str(number), version]
        plain = _output(command)
        ending = re.search(r"result \w+|hangs|CUDA_ERROR_\w+", plain)
        found[version] = {"plain": ending[0] if ending else plain[-300:], "tools": {}}
        for tool in TOOLS if plain != "hangs" else ():
            printed = _output(
                ["compute-sanitizer", f"--tool={tool}", "--report-api-errors=no", *command]
            )
            if "SUMMARY: 0 " not in printed:
                first = re.search(r"^=+ (?!COMPUTE-SANITIZER)(\w.*)", printed, re.MULTILINE)
                found[version]["tools"][tool] = (first[1] if first else printed)[:100]
    return found


def record_faults():
    release = subprocess.check_output(["compute-sanitizer", "--version"], text=True)
    with ThreadPoolExecutor(os.cpu_count() // 2) as pool:
        verdicts = pool.map(_verdicts, range(len(faults.PAIRS)))
        pairs = dict(zip((pair.name for pair in faults.PAIRS), verdicts, strict=True))
    save(
        "faults",
        {"device": gpu.name(), "sanitizer": re.search(r"Version (\S+)", release)[1], **pairs},
    )


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    if sys.argv[1:2] in (["launch_all"], ["launch_pair"]):  # as the tools run it
        globals()[sys.argv[1]](*sys.argv[2:])
    else:
        for topic in sys.argv[1:] or ["forms", "counts", "faults"]:
            globals()[f"record_{topic}"]()
