"""A class on one Linux machine, with an OS account for each learner. See docs/server.md."""

import grp
import os
import sys
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit

from jupyterhub.utils import random_port

GROUP = os.environ.get("HUB_GROUP", "learners")
THREADS = os.environ.get("HUB_THREADS", "1")
URL = os.environ.get("HUB_URL", "http://127.0.0.1:8000")
STATE = Path(os.environ.get("HUB_STATE", "/var/lib/kernel-review")).resolve()
PREFIX = Path(sys.prefix)

# This runs as the learner, so no link that they leave in their home can mislead root.
LAUNCH = """
set -e
chmod 700 "$HOME"
export NUMBA_CACHE_DIR="$HOME/.cache/kernel-review" JUPYTER_RUNTIME_DIR="$HOME/.jupyter/run"
mkdir -p "$NUMBA_CACHE_DIR" && cp -Ru "$WARM_CACHE/." "$NUMBA_CACHE_DIR" || echo "No warm cache"
kernel-review start --copy-only || echo "Starting anyway, so that $USER can put it right"
exec jupyterhub-singleuser "$@"
"""


def refuse(reason: str) -> NoReturn:
    sys.exit(f"Cannot start the hub: {reason}")


try:
    url = urlsplit(URL)
    if not (url.scheme == "http" and url.hostname and url.port):
        raise ValueError
except ValueError:
    refuse(f"HUB_URL must look like http://127.0.0.1:8000, not {URL!r}")
if not (THREADS.isascii() and THREADS.isdigit() and int(THREADS) > 0):
    refuse(f"HUB_THREADS must be a whole number above 0, not {THREADS!r}")
try:
    grp.getgrnam(GROUP)
except KeyError:
    refuse(f"HUB_GROUP is {GROUP!r}, but there is no such group; add_learners.py makes it")
if os.geteuid() != 0:
    refuse("it must run as root, to check passwords and to start each learner's server")
if STATE.exists() and (STATE.stat().st_uid != 0 or STATE.stat().st_mode != 0o40700):
    refuse(f"HUB_STATE must be a new folder, or root's with mode 700, and {STATE} is neither")

os.umask(0o077)  # learners inherit it, so what they put in /tmp is private too
STATE.mkdir(parents=True, exist_ok=True)

c = get_config()  # noqa: F821
c.JupyterHub.cookie_secret_file = str(STATE / "cookie_secret")
c.JupyterHub.db_url = f"sqlite:///{STATE / 'hub.sqlite'}"
c.ConfigurableHTTPProxy.pid_file = str(STATE / "proxy.pid")
c.ConfigurableHTTPProxy.command = [str(PREFIX / "bin/configurable-http-proxy")]

c.JupyterHub.bind_url = URL
c.JupyterHub.hub_bind_url = f"http://127.0.0.1:{random_port()}"
c.ConfigurableHTTPProxy.api_url = f"http://127.0.0.1:{random_port()}"
c.Spawner.ip = "127.0.0.1"

c.JupyterHub.authenticator_class = "pam"
c.PAMAuthenticator.allowed_groups = {GROUP}
c.PAMAuthenticator.delete_invalid_users = True  # forget the accounts of a past class

c.JupyterHub.spawner_class = "localprocess"
c.Spawner.cmd = ["/bin/sh", "-c", LAUNCH, "launch"]
c.Spawner.args = [
    "--KernelManager.transport=ipc",  # any local account can listen to a kernel's TCP output
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]
c.Spawner.default_url = "/lab/tree/kernel-review-lessons/00-start-here.ipynb"
c.Spawner.http_timeout = 300  # a whole class logs in at once
c.Spawner.environment = {
    "PATH": f"{PREFIX / 'bin'}:/usr/local/bin:/usr/bin:/bin",
    "WARM_CACHE": str(PREFIX / "warm-cache"),
    **{f"{pool}_NUM_THREADS": THREADS for pool in ("NUMBA", "OMP", "OPENBLAS", "MKL")},
}
