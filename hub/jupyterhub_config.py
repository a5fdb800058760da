"""A class on one Linux machine, with an OS account for each learner. See docs/server.md."""

import grp
import os
import shutil
import sys
from pathlib import Path
from typing import NoReturn
from urllib.parse import urlsplit

from jupyterhub.utils import random_port

sys.path.insert(0, str(Path(__file__).resolve().parent))

from logins import LearnerAuthenticator
from servers import LearnerSpawner

GROUP = os.environ.get("HUB_GROUP", "learners")
THREADS = os.environ.get("HUB_THREADS", "1")
NO_SOLUTIONS = os.environ.get("HUB_NO_SOLUTIONS") or "0"
URL = os.environ.get("HUB_URL", "http://127.0.0.1:8000")
STATE = Path(os.environ.get("HUB_STATE", "/var/lib/kernel-review")).resolve()
PREFIX = Path(sys.prefix)
PROXY = shutil.which("configurable-http-proxy")
INSTALL_PROXY = "run `npm install -g configurable-http-proxy@5`"

# This runs as the learner, so no link that they leave in their home can mislead root.
LAUNCH = """
set -e
chmod 700 "$HOME"
export NUMBA_CACHE_DIR="$HOME/.cache/kernel-review"
mkdir -p "$NUMBA_CACHE_DIR" && cp -Ru "$WARM_CACHE/." "$NUMBA_CACHE_DIR" || echo "No warm cache"
kernel-review start $START_OPTIONS || echo "Starting anyway, so that $USER can put it right"
# Jupyter's own choice is a login shell, which would reset the PATH.
exec jupyterhub-singleuser --ServerApp.terminado_settings="shell_command=${SHELL:-sh}" "$@"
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
if NO_SOLUTIONS not in ("0", "1"):
    refuse(f"HUB_NO_SOLUTIONS must be 0 or 1, not {NO_SOLUTIONS!r}")
try:
    grp.getgrnam(GROUP)
except KeyError:
    refuse(f"HUB_GROUP is {GROUP!r}, but there is no such group; add_learners.py makes it")
if os.geteuid() != 0:
    refuse("it must run as root, to check passwords and to start each learner's server")
if STATE.exists() and (STATE.stat().st_uid != 0 or STATE.stat().st_mode != 0o40700):
    refuse(f"HUB_STATE must be a new folder, or root's with mode 700, and {STATE} is neither")
if not PROXY:
    refuse(f"configurable-http-proxy is not on the PATH; {INSTALL_PROXY}")
if b"configurable_http_proxy" in Path(PROXY).read_bytes():
    refuse(
        f"{PROXY} is PyPI's, which stalls under a class; `pip uninstall` it, and {INSTALL_PROXY}"
    )

os.umask(0o077)  # learners inherit it, so what they put in /tmp is private too
STATE.mkdir(parents=True, exist_ok=True)

c = get_config()  # type: ignore[name-defined]  # noqa: F821
c.JupyterHub.cookie_secret_file = str(STATE / "cookie_secret")
c.JupyterHub.db_url = f"sqlite:///{STATE / 'hub.sqlite'}"
c.ConfigurableHTTPProxy.pid_file = str(STATE / "proxy.pid")
c.ConfigurableHTTPProxy.command = [
    PROXY,
    # It would add "http" to the TLS server's X-Forwarded-Proto, and cookies would lose `Secure`.
    "--no-x-forward",
    # In ms. The TLS server must be the one to close an idle connection. With the usual 5 s, a busy
    # proxy closes one on which a request is waiting, and the learner gets a 503.
    "--keep-alive-timeout=3600000",
]

c.JupyterHub.bind_url = URL
c.JupyterHub.hub_bind_url = f"http://127.0.0.1:{random_port()}"
c.ConfigurableHTTPProxy.api_url = f"http://127.0.0.1:{random_port()}"

c.JupyterHub.authenticator_class = LearnerAuthenticator
c.PAMAuthenticator.allowed_groups = {GROUP}
c.PAMAuthenticator.delete_invalid_users = True  # forget the accounts of a past class
c.Authenticator.auth_refresh_age = 1  # seconds between looks for a changed password
c.Authenticator.auth_refresh_strict = True  # for tokens, as for cookies

c.JupyterHub.spawner_class = LearnerSpawner
c.Spawner.cmd = ["/bin/sh", "-c", LAUNCH, "launch"]
c.Spawner.args = [
    "--KernelManager.transport=ipc",  # any local account can listen to a kernel's TCP output
    "--HubOAuth.cache_max_age=5",  # seconds for which a server takes a login on trust
    "--LabApp.extension_manager=readonly",  # learners cannot write to the environment
    "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
]
c.Spawner.default_url = "/lab/tree/kernel-review-lessons/00-start-here.ipynb"
c.Spawner.http_timeout = 300  # a whole class logs in at once
c.Spawner.environment = {
    "PATH": f"{PREFIX / 'bin'}:/usr/local/bin:/usr/bin:/bin",
    "START_OPTIONS": "--copy-only" + " --no-solutions" * int(NO_SOLUTIONS),
    "WARM_CACHE": str(PREFIX / "warm-cache"),
    **{f"{pool}_NUM_THREADS": THREADS for pool in ("NUMBA", "OMP", "OPENBLAS", "MKL")},
}
