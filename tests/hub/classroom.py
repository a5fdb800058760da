"""A real hub with real accounts, which it makes and removes."""

import contextlib
import os
import secrets
import shutil
import stat
import subprocess
import sys
import sysconfig
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import trustme

from companion.hardware import cache
from hub.servers import reserve_port

CHECKOUT = Path(__file__).parents[2]
CONFIG = CHECKOUT / "hub/jupyterhub_config.py"
PROXY = shutil.which("configurable-http-proxy")
DOMAIN = "course.localhost"  # a browser takes this, and every name below it, to loopback


def install(prefix):
    """Copy this Python and the course to where other accounts can read them."""

    def copy(source, target, *unwanted):
        ignore = shutil.ignore_patterns(*unwanted)
        shutil.copytree(source, target, ignore=ignore, dirs_exist_ok=True)

    library = prefix / "lib" / f"python{sysconfig.get_python_version()}"
    packages = library / "site-packages"
    copy(sysconfig.get_path("stdlib"), library, "site-packages", "test", "config-*", "*.opt-*")
    installed = Path(sysconfig.get_path("purelib")).resolve()
    if all(folder.stat().st_mode & stat.S_IXOTH for folder in (installed, *installed.parents)):
        packages.symlink_to(installed)  # far quicker
    else:
        copy(installed, packages, "*.pth", "tests", "typeshed", "nvidia", "numba_cuda*", "mypy*")
    for name in "companion", "data", "notebooks":
        copy(CHECKOUT / name, prefix / "course" / name)
    for name in "etc", "share":
        copy(Path(sys.prefix, name), prefix / name)
    for shared in Path(sys.base_prefix, "lib").glob("libpython*.so*"):
        shutil.copy(shared, prefix / "lib")
    (prefix / "bin").mkdir()
    shutil.copy(sys.executable, prefix / "bin/python")
    (prefix / "pyvenv.cfg").write_text(f"home = {prefix / 'bin'}\n")
    for name in "jupyterhub", "jupyterhub-singleuser", "kernel-review":
        script = Path(sys.prefix, "bin", name).read_text()
        (prefix / "bin" / name).write_text(f"#!{prefix}/bin/python\n{script}")
        (prefix / "bin" / name).chmod(0o755)
    cache.FOLDER.mkdir(parents=True, exist_ok=True)
    copy(cache.FOLDER, prefix / "warm-cache" / cache.FOLDER.name, "draft-*")
    (prefix / "warm-cache/marker").touch()
    subprocess.run(["chmod", "-R", "a+rX", prefix], check=True)


def add_learners(site, names, group=None):
    roster = site.folder / "roster"
    roster.write_text("\n".join(names))
    command = [sys.executable, CHECKOUT / "hub/add_learners.py", roster, "--homes", site.homes]
    variables = os.environ | {"HUB_GROUP": group or site.group}
    return subprocess.run(command, env=variables, capture_output=True, text=True)


def processes_of(names):
    return [p for p in psutil.process_iter(["username"]) if p.info["username"] in names]


def remove_accounts(names, groups):
    for process in (left := processes_of(names)):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    psutil.wait_procs(left, 5)
    for command in [*(["userdel", "-f", n] for n in names), *(["groupdel", g] for g in groups)]:
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode in (0, 6), done.stderr  # 6: it was never made


@contextlib.contextmanager
def classroom(size):
    """An installation, learners with long homes, and an outsider who is in another group."""
    if sys.platform != "linux" or os.geteuid() != 0:
        pytest.fail("The hub's tests make OS accounts. Run them as root, on Linux")
    if not PROXY:
        pytest.fail("The hub needs its proxy. Run `npm install -g configurable-http-proxy@5`")
    group = f"kr{secrets.token_hex(4)}"
    everyone = [f"{group}-{name}" for name in (*range(size), "out", "late", "new")]
    *names, outsider, latecomer, spare = everyone
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hub", dir="/tmp")))
        stack.callback(remove_accounts, everyone, [group, f"{group}-others"])
        site = SimpleNamespace(
            folder=folder, prefix=folder / "env", homes=folder / ("home" * 20), group=group,
            names=names, outsider=outsider, latecomer=latecomer, spare=spare, passwords={},
        )  # fmt: skip
        site.homes.mkdir()
        for path in folder, site.homes:
            path.chmod(0o755)
        install(site.prefix)
        for done in add_learners(site, names), add_learners(site, [outsider], f"{group}-others"):
            assert done.returncode == 0, done.stderr
            site.passwords |= dict(line.split() for line in done.stdout.splitlines())
        yield site


def environment(site, **settings):
    return {
        "PATH": os.environ["PATH"],
        "LD_LIBRARY_PATH": str(site.prefix / "lib"),
        "PYTHONPATH": str(site.prefix / "course"),
        "PYTHONDONTWRITEBYTECODE": "1",
        "HUB_GROUP": site.group,
        "HUB_STATE": str(site.folder / "state"),
    } | settings


def wait_for(condition, log):
    deadline = time.monotonic() + 400
    while not condition():
        assert time.monotonic() < deadline, log.read_text()[-5000:]
        time.sleep(0.2)


@contextlib.contextmanager
def service(command, log, ready, env):
    """With no terminal, as under systemd. It is up once it has logged `ready`."""
    with log.open("w") as output:
        streams = {"stdin": subprocess.DEVNULL, "stdout": output, "stderr": output}
        process = psutil.Popen(command, env=env, cwd=log.parent, start_new_session=True, **streams)
    try:
        wait_for(lambda: ready in log.read_text() or process.poll() is not None, log)
        assert process.poll() is None, log.read_text()
        yield process
    finally:
        if process.poll() is None:
            family = [process, *process.children(recursive=True)]
            process.terminate()
            for stubborn in psutil.wait_procs(family, 60)[1]:
                stubborn.kill()


@contextlib.contextmanager
def running(site, *, subdomains=False, **settings):
    """The hub, behind a proxy of our own that ends TLS."""
    folder = Path(tempfile.mkdtemp(dir=site.folder))
    folder.chmod(0o755)
    authority, certificate = folder / "authority.pem", folder / "certificate.pem"
    (issuer := trustme.CA()).cert_pem.write_to_path(authority)
    issuer.issue_cert("127.0.0.1").private_key_and_cert_chain_pem.write_to_path(certificate)
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(reserve_port()) for _ in range(3)]
        outer, api, inner = (str(reservation.getsockname()[1]) for reservation in held)
        url = f"https://{DOMAIN if subdomains else '127.0.0.1'}:{outer}"
        env = environment(site, HUB_URL=f"http://127.0.0.1:{inner}", **settings)
        env |= {"HUB_STATE": str(folder / "state")}
        front = [
            PROXY, "--ip", "127.0.0.1", "--port", outer, "--api-ip", "127.0.0.1", "--api-port", api,
            "--ssl-key", certificate, "--ssl-cert", certificate, "--default-target", env["HUB_URL"],
            "--keep-alive-timeout=3600000",  # a browser would send a request again; ours do not
        ]  # fmt: skip
        front_env = env | {"CONFIGPROXY_AUTH_TOKEN": secrets.token_hex()}
        stack.enter_context(service(front, folder / "tls.log", "Route added", front_env))
        command, log = [site.prefix / "bin/jupyterhub", "-f", CONFIG], folder / "hub.log"
        command += [f"--JupyterHub.subdomain_host={url}"] if subdomains else []
        process = stack.enter_context(service(command, log, "is now running", env))
        yield SimpleNamespace(
            url=url, log=log, tls_log=folder / "tls.log", process=process,
            authority=str(authority), state=folder / "state",
        )  # fmt: skip
