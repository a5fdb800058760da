"""A learner's server: a local process, with a port and a folder of sockets that are its alone."""

import shutil
import socket
from pathlib import Path
from typing import Any

from jupyterhub.spawner import LocalProcessSpawner

# A socket's path holds 107 bytes, which a folder in a long home would exceed.
RUNTIME = Path("/run/kernel-review")


def reserve_port() -> socket.socket:
    """While this is open, the system hands its port to nobody, yet a server can listen on it.

    JupyterHub picks a free port and lets it go. A class's servers take a minute to start, and in
    that time two of them can be given the same one.
    """
    reservation = socket.socket()
    reservation.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    reservation.bind(("127.0.0.1", 0))
    return reservation


class LearnerSpawner(LocalProcessSpawner):
    @property
    def runtime(self) -> Path:
        return RUNTIME / self.user.name

    def get_env(self) -> dict[str, str]:
        return super().get_env() | {"JUPYTER_RUNTIME_DIR": str(self.runtime)}

    async def start(self) -> Any:
        RUNTIME.mkdir(exist_ok=True)
        RUNTIME.chmod(0o711)
        shutil.rmtree(self.runtime, ignore_errors=True)  # left by a crash
        self.runtime.mkdir(0o700)
        shutil.chown(self.runtime, self.user.name)
        self._reservation = reserve_port()
        self.ip, self.port = self._reservation.getsockname()
        return await super().start()

    async def stop(self, now: bool = False) -> None:
        await super().stop(now)
        shutil.rmtree(self.runtime, ignore_errors=True)
