"""A model's files, each found by its name, in a folder or on Hugging Face.

Nothing asks the hub for a listing, because a mirror may serve only files.
"""

import json
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

T = TypeVar("T")


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def find(self, name: str) -> Path | None:
        return self.path / name if (self.path / name).is_file() else None

    def loose_shards(self) -> list[str]:
        """The weights of a model that has neither of the usual names for them."""
        return sorted(path.name for path in self.path.glob("[!.]*.safetensors"))

    def missing(self, name: str) -> OSError:
        return FileNotFoundError(f"{self.path} has no {name}, which a model needs")

    def finish(self) -> None:
        """Called once the model has loaded."""

    def read(self, name: str, reader: Callable[[Path], T]) -> T:
        if (path := self.find(name)) is None:
            raise self.missing(name)
        try:
            return reader(path)
        except Exception as error:  # tokenizers and safetensors raise plain exceptions
            raise ValueError(f"{path} cannot be used: {error}") from None


@contextmanager
def _time_limit(timeout_s: float) -> Iterator[None]:
    """Ends a download that gets no byte for that long. A slow one goes on.

    Left alone, huggingface_hub retries each silence five times, and its Xet client keeps a clock of
    its own. So this uses plain HTTP, and refuses a late retry that would resume at the same byte.
    """
    from huggingface_hub import constants, get_session

    first_asked: dict[tuple, float] = {}

    def limit(request: Any) -> None:
        now, what = time.monotonic(), (request.method, request.url, request.headers.get("Range"))
        if now - first_asked.setdefault(what, now) >= timeout_s:
            raise TimeoutError(f"{request.url.host} sent nothing for {timeout_s:g} s")
        request.extensions["timeout"] = dict.fromkeys(request.extensions["timeout"], timeout_s)

    hooks, was_disabled = get_session().event_hooks["request"], constants.HF_HUB_DISABLE_XET
    try:
        hooks.append(limit)
        constants.HF_HUB_DISABLE_XET = True
        yield
    finally:
        constants.HF_HUB_DISABLE_XET = was_disabled
        hooks.remove(limit)


def _status(error: BaseException) -> int | None:
    """The hub's answer. A mirror's plain 404 arrives as the cause of another error."""
    response = getattr(error, "response", getattr(error.__cause__, "response", None))
    return getattr(response, "status_code", None)


class Download(Folder):
    """One commit of a repository, in the hub's cache. A file is fetched when it is first needed.

    The names that the commit lacks are noted, so that a second load has nothing to ask.
    """

    def __init__(self, repository: str, timeout_s: float) -> None:
        from huggingface_hub import constants, try_to_load_from_cache

        self.repository, self.timeout_s = repository, timeout_s
        self._lacks: set[str] = set()
        self._failure: Exception | None = None
        cached = None
        with suppress(ValueError):  # a malformed name, which the fetch explains
            cached = try_to_load_from_cache(repository, "config.json")
        config = Path(cached) if isinstance(cached, str) else self._fetch("config.json", None)
        if config is None:
            raise self.missing("config.json")
        super().__init__(config.parent)  # which is named after the commit
        self._note = Path(constants.HF_ASSETS_CACHE, "kernel-review", f"{self.path.name}.json")
        with suppress(OSError, ValueError):
            self._lacks = set(json.loads(self._note.read_bytes()))

    def _fetch(self, name: str, commit: str | None) -> Path | None:
        from huggingface_hub import hf_hub_download

        if name in self._lacks or self._failure:  # one time-out is enough to wait for
            return None
        try:
            with _time_limit(self.timeout_s):
                return Path(hf_hub_download(self.repository, name, revision=commit))
        except Exception as error:  # the hub's errors have no common base
            if _status(error) == 404:
                self._lacks.add(name)
            else:
                self._failure = error
            return None

    def find(self, name: str) -> Path | None:
        return super().find(name) or self._fetch(name, self.path.name)

    def missing(self, name: str) -> OSError:
        cause = f"The hub serves no {name} under that name."
        if failure := self._failure:
            cause = (
                f"Check the name and the network. ({name} is not here. "
                f"{type(failure).__name__}: {failure.__cause__ or failure})"
            )
        return OSError(
            f"{self.repository!r} is not a folder here, and could not be downloaded from Hugging "
            f"Face. {cause}"
        )

    def finish(self) -> None:
        if self._failure:
            warnings.warn(
                f"Hugging Face could not be reached, so {self.repository} was loaded from the "
                "files that are here. It may lack its chat template, or some stop tokens.",
                stacklevel=3,
            )
        with suppress(OSError):  # in a read-only home, the next load asks again
            self._note.parent.mkdir(parents=True, exist_ok=True)
            self._note.write_text(json.dumps(sorted(self._lacks)))
