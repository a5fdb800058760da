"""Result files: what one benchmark run measured, and on what."""

import json
import statistics
from dataclasses import asdict, dataclass
from pathlib import Path

from companion.bench.schema import check_run
from companion.hardware.timing import Ratio, Times
from companion.resources import DATA

FORMAT, FORMAT_VERSION = "kernel-review-bench", 1
MAX_FILE_BYTES = 16 << 20  # a run of every topic takes well under one megabyte


def is_peer(contender: str) -> bool:
    """A library may enter several forms, each named after it."""
    return contender.startswith(("NumPy", "PyTorch", "CuPy", "llama.cpp"))


@dataclass(frozen=True)
class Ceilings:
    """The most that this many threads were seen to do."""

    threads: int | None  # None on a GPU
    bytes_per_s: float
    flops_per_s: float

    def floor_us(self, flops: float, bytes_moved: float) -> float:
        return 1e6 * max(flops / self.flops_per_s, bytes_moved / self.bytes_per_s)


@dataclass(frozen=True)
class Measurement:
    topic: str
    case: str
    threads: int | None
    flops: int
    bytes_moved: int
    times_us: Times
    target: float | None = None  # the least ratio of the baseline to "tuned"
    host_us: float | None = None  # on a GPU, what one call of "tuned" costs the CPU
    against: str | None = None  # the contender to compare with, if it is not the fastest peer

    def median_us(self, contender: str) -> float:
        return statistics.median(self.times_us[contender])

    def ratio(self, contender: str, baseline: str = "tuned") -> Ratio:
        return Ratio.of(self.times_us[contender], self.times_us[baseline])

    @property
    def fastest_peer(self) -> str | None:
        return min(filter(is_peer, self.times_us), key=self.median_us, default=None)

    @property
    def baseline(self) -> str | None:
        return self.against or self.fastest_peer

    rival = baseline  # its released name


@dataclass(frozen=True)
class Run:
    device: str  # "cpu" or "gpu"
    device_name: str
    date: str
    commit: str | None
    versions: dict[str, str]
    ceilings: list[Ceilings]
    measurements: list[Measurement]

    def ceilings_at(self, threads: int | None) -> Ceilings:
        return next(ceilings for ceilings in self.ceilings if ceilings.threads == threads)

    def to_json(self) -> str:
        return (
            json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION, **asdict(self)}) + "\n"
        )

    @classmethod
    def from_json(cls, text: str | bytes) -> "Run":
        try:
            fields = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise ValueError(f"it is cut short, or is not JSON ({error})") from None
        if not isinstance(fields, dict) or fields.pop("format", None) != FORMAT:
            raise ValueError("it was not written by `kernel-review bench`")
        version = fields.pop("format_version", None)
        if type(version) is int and version > FORMAT_VERSION:
            raise ValueError(f"it has format version {version}; upgrade kernel-review to read it")
        if version != FORMAT_VERSION:
            raise ValueError("its format version is missing or unknown")
        check_run(fields)
        fields["ceilings"] = [Ceilings(**entry) for entry in fields["ceilings"]]
        fields["measurements"] = [Measurement(**entry) for entry in fields["measurements"]]
        return cls(**fields)


def load(path: Path) -> Run:
    """Whatever is wrong with the file, the error is a ValueError that names it and the cause."""
    try:
        if path.is_dir():
            raise ValueError("it is a folder")
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
        if not content:
            raise ValueError("it is empty")
        if len(content) > MAX_FILE_BYTES:
            raise ValueError(f"it is over {MAX_FILE_BYTES >> 20} MiB")
        return Run.from_json(content)  # from bytes, json works out UTF-8, its BOM and UTF-16
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise ValueError(f"{path} cannot be read as a result file: {cause}") from None


def recording_file(topic: str, device: str) -> Path:
    return DATA / "recorded" / f"{topic}-{device}.json"


def recorded(topic: str, device: str = "gpu") -> Run:
    """The run that ships with the course."""
    return load(recording_file(topic, device))
