"""JupyterLab, as `kernel-review start` runs it."""

import os
import secrets
import sysconfig
from pathlib import Path
from typing import Any

from companion.commands.set_up import load, require_writable

DEFAULT_SHELL = "powershell.exe" if os.name == "nt" else "sh"
PRIVATE = 0o700  # as Jupyter makes its folders, which hold tokens


def _import_lab() -> Any:
    """Lab's extension store reads the proxy variables on import, and raises on forms that pip and
    curl take. We do not use the store, so they are hidden from it, and kept for the notebooks.
    """
    proxies = [name for name in os.environ if name.lower().endswith("_proxy")]
    hidden = {name: os.environ.pop(name) for name in proxies}
    try:
        return load("jupyterlab.labapp").LabApp
    finally:
        os.environ.update(hidden)


def require_lab() -> Any:
    """JupyterLab's application class, once it is known that it can start."""
    paths = load("jupyter_core.paths")
    require_writable(Path(paths.jupyter_data_dir()), "JUPYTER_DATA_DIR", PRIVATE)
    require_writable(Path(paths.jupyter_runtime_dir()), "JUPYTER_RUNTIME_DIR", PRIVATE)
    return _import_lab()


def open_lab(folder: Path, notebook: str) -> None:
    # Terminals and kernels inherit this, and so find `kernel-review`.
    os.environ["PATH"] = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    # Arguments outrank any Jupyter configuration of the user's that would open the server up.
    server = require_lab().initialize_server(
        [
            f"--ServerApp.root_dir={folder}",
            f"--LabApp.default_url=/lab/tree/{notebook}",
            "--ServerApp.ip=127.0.0.1",
            f"--IdentityProvider.token={secrets.token_hex(24)}",
            "--ServerApp.allow_root=True",
            "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
            "--LabApp.extension_manager=readonly",
        ],
        # With no terminal attached, Jupyter's own choice is a login shell, which resets the PATH.
        terminado_settings={"shell_command": [os.environ.get("SHELL") or DEFAULT_SHELL]},
    )
    server.identity_provider.token_generated = True  # or Jupyter hides it in the link it prints
    server.start()
