"""A real hub with real accounts. It edits /etc/passwd, so it needs KERNEL_REVIEW_NEEDS_HUB=1."""

import contextlib
import json
import os
import secrets
import shutil
import socket
import stat
import subprocess
import sys
import sysconfig
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import psutil
import pytest
import requests
import websocket

from companion.commands.start import FIRST_LESSON
from companion.hardware import cache

if os.environ.get("KERNEL_REVIEW_NEEDS_HUB") != "1":
    reason = "it makes OS accounts; run it as root with KERNEL_REVIEW_NEEDS_HUB=1"
    pytest.skip(reason, allow_module_level=True)

CHECKOUT = Path(__file__).parents[1]
CONFIG = CHECKOUT / "hub/jupyterhub_config.py"
LESSONS = "kernel-review-lessons"
THREADS = 1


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
    for name in "jupyterhub", "jupyterhub-singleuser", "configurable-http-proxy", "kernel-review":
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
def classroom():
    """An installation, three learners, and an outsider whose account is in another group."""
    assert os.geteuid() == 0, "KERNEL_REVIEW_NEEDS_HUB=1 needs root"
    group = f"kr{secrets.token_hex(4)}"
    *names, outsider, spare = (f"{group}-{name}" for name in ("ada", "bob", "cy", "out", "new"))
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hub", dir="/tmp")))
        stack.callback(remove_accounts, [*names, outsider, spare], [group, f"{group}-others"])
        site = SimpleNamespace(
            folder=folder, prefix=folder / "env", homes=folder / "home", state=folder / "state",
            group=group, names=names, outsider=outsider, spare=spare, passwords={},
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
        "PATH": os.defpath,
        "LD_LIBRARY_PATH": str(site.prefix / "lib"),
        "PYTHONPATH": str(site.prefix / "course"),
        "HUB_GROUP": site.group,
        "HUB_STATE": str(site.state),
    } | settings


def wait_for(condition, log):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline, log.read_text()
        time.sleep(0.3)


@contextlib.contextmanager
def running(site, **settings):
    with socket.create_server(("127.0.0.1", 0)) as free:
        url = f"http://127.0.0.1:{free.getsockname()[1]}"
    log = site.folder / "hub.log"
    with log.open("w") as output:
        process = psutil.Popen(
            [site.prefix / "bin/jupyterhub", "-f", CONFIG],
            env=environment(site, HUB_URL=url, **settings),
            cwd=site.folder,
            stdout=output,
            stderr=output,
        )
    try:
        wait_for(lambda: "is now running" in log.read_text() or process.poll() is not None, log)
        assert process.poll() is None, log.read_text()
        yield SimpleNamespace(url=url, log=log, process=process)
    finally:
        if process.poll() is None:
            family = [process, *process.children(recursive=True)]
            process.terminate()
            for stubborn in psutil.wait_procs(family, 30)[1]:
                stubborn.kill()


class Learner:
    """Makes the requests that a learner's browser would."""

    def __init__(self, hub, name):
        self.hub, self.name, self.http = hub, name, requests.Session()
        self.http.trust_env = False  # no proxy
        self.server = f"{hub.url}/user/{name}"

    def call(self, method, url, **options):
        path = "/hub/" if url.startswith(f"{self.hub.url}/hub/") else f"/user/{self.name}/"
        headers = {"X-XSRFToken": self.http.cookies.get("_xsrf", "", path=path)}
        return self.http.request(method, url, headers=headers, timeout=120, **options)

    def log_in(self, password):
        self.http.get(url := f"{self.hub.url}/hub/login", timeout=60)
        form = {"username": self.name, "password": password}
        return self.call("POST", url, data=form, allow_redirects=False).status_code

    def open_lab(self):
        self.http.get(f"{self.hub.url}/hub/spawn", timeout=120)
        wait_for(lambda: "jupyter-config-data" in self.http.get(self.server).text, self.hub.log)
        self.kernel = self.call("POST", f"{self.server}/api/kernels").json()["id"]

    def stop_lab(self):
        self.http.get(f"{self.hub.url}/hub/home", timeout=60)
        url = f"{self.hub.url}/hub/api/users/{self.name}"
        self.call("DELETE", f"{url}/server").raise_for_status()
        wait_for(lambda: not self.call("GET", url).json()["servers"], self.hub.log)

    def execute(self, *cells):
        """Everything that the cells print, show or raise."""
        url = f"{self.server}/api/kernels/{self.kernel}/channels"
        cookies = self.http.prepare_request(requests.Request("GET", url)).headers["Cookie"]
        channel = websocket.create_connection(
            url.replace("http", "ws", 1), 300, cookie=cookies, http_no_proxy=["127.0.0.1"]
        )
        output = ""
        with contextlib.closing(channel):
            for code in cells:
                header = {"msg_id": secrets.token_hex(), "msg_type": "execute_request"}
                request = {"header": header | {"version": "5.3"}, "channel": "shell"}
                request |= {"content": {"code": code, "silent": False, "stop_on_error": False}}
                channel.send(json.dumps(request | {"parent_header": {}, "metadata": {}}))
                content = {}
                while content.get("execution_state") != "idle":
                    frame = channel.recv()
                    reply = json.loads(frame) if isinstance(frame, str) else {}
                    if reply.get("parent_header", {}).get("msg_id") == header["msg_id"]:
                        content = reply["content"]
                        output += content.get("text", "")
                        output += content.get("data", {}).get("text/plain", "")
                        if reply["msg_type"] == "error":
                            output += f"Raised {content['ename']}: {content['evalue']}\n"
        return output

    def run_lesson(self, path):
        notebook = self.call("GET", f"{self.server}/api/contents/{LESSONS}/{path}").json()
        cells = notebook["content"]["cells"]
        return self.execute(*(cell["source"] for cell in cells if cell["cell_type"] == "code"))


def at_once(function, items):
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(function, items))


@pytest.fixture(scope="module")
def site():
    with classroom() as site:
        yield site


@pytest.fixture(scope="module")
def hub(site):
    with running(site) as hub:
        yield hub


@pytest.fixture(scope="module")
def learners(site, hub):
    learners = [Learner(hub, name) for name in site.names]
    assert at_once(lambda one: one.log_in(site.passwords[one.name]), learners) == [302] * 3
    at_once(Learner.open_lab, learners)
    return learners


def test_three_learners_run_a_lesson_at_once(learners):
    for output in at_once(lambda one: one.run_lesson(FIRST_LESSON), learners):
        assert "Raised" not in output
        assert output.count("Not attempted.") >= 5


def test_each_has_their_own_account_and_cache_and_a_thread_cap(site, learners):
    code = """
import json, numba, pathlib, threadpoolctl
from companion.hardware import cache
pools = [numba.get_num_threads(), *(p["num_threads"] for p in threadpoolctl.threadpool_info())]
print(json.dumps([pathlib.Path("/proc/self").owner(), str(cache.FOLDER), pools]))
"""
    for learner in learners:
        account, folder, pools = json.loads(learner.execute(code))
        assert account == learner.name
        assert Path(folder).is_relative_to(site.homes / learner.name)
        assert len(pools) > 1 and set(pools) == {THREADS}
        home = site.homes / learner.name
        assert (Path(folder).parent / "marker").exists()
        assert {path.owner() for path in home.rglob("*")} == {learner.name}


def test_a_wrong_password_and_an_outsider_are_refused(site, hub):
    ada, bob, _ = site.names
    attempts = [(ada, "wrong"), (ada, site.passwords[bob]), (ada, site.passwords[ada])]
    attempts.append((site.outsider, site.passwords[site.outsider]))
    statuses = at_once(lambda pair: Learner(hub, pair[0]).log_in(pair[1]), attempts)
    assert statuses == [403, 403, 302, 403]


def test_none_can_read_the_work_of_another(site, learners):
    for owner in learners:
        work = site.homes / owner.name / LESSONS / "work.txt"
        owner.execute(f"import os; print('mine', file=open('{work}', 'w', 1))")
        owner.execute(f"os.chmod('{work}', 0o644); os.chmod('{work.parent}', 0o755)")
        for reader in learners:
            on_disk = reader.execute(f"print(open('{work}').read())")
            by_web = reader.http.get(f"{owner.server}/files/{LESSONS}/work.txt", timeout=60)
            if reader is owner:
                assert on_disk.strip() == by_web.text.strip() == "mine"
            else:
                assert on_disk.startswith("Raised PermissionError")
                assert by_web.status_code == 403


def test_learners_cannot_read_the_secrets_of_the_hub(site, learners):
    for name in "cookie_secret", "hub.sqlite":
        assert (site.state / name).stat().st_size
        assert "PermissionError" in learners[0].execute(f"open('{site.state / name}')")


def test_all_listen_on_loopback_and_kernels_talk_by_private_sockets(hub, learners):
    def addresses(process):
        return [c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"]

    proxy_and_servers = hub.process.children()
    found = [ip for process in (hub.process, *proxy_and_servers) for ip in addresses(process)]
    assert found == ["127.0.0.1"] * 6  # the hub, the proxy, its API and three servers
    for learner in learners:
        kernel = psutil.Process(int(learner.execute("import os; os.getpid()")))
        assert set(addresses(kernel)) <= {"127.0.0.1"}
        code = "import ipykernel; print(ipykernel.get_connection_info(unpack=True)['transport'])"
        assert learner.execute(code) == "ipc\n"


def test_a_restart_keeps_work_and_closes_an_opened_home(site, learners):
    learner = learners[-1]
    home = site.homes / learner.name
    learner.execute(f"!echo edited > ~/{LESSONS}/solutions/{FIRST_LESSON}; chmod 755 ~")
    assert home.stat().st_mode & 0o777 == 0o755
    learner.stop_lab()
    learner.open_lab()
    assert (home / LESSONS / "solutions" / FIRST_LESSON).read_text() == "edited\n"
    assert home.stat().st_mode & 0o777 == 0o700


def test_a_bad_roster_makes_no_account_and_a_repeat_changes_none(site):
    for name, error in (site.outsider, "already"), ("Ada L", "must be"), (site.spare, "twice"):
        done = add_learners(site, [site.spare, name])
        assert done.returncode == 1 and error in done.stderr
        assert not (site.homes / site.spare).exists()
    done = add_learners(site, [*site.names, site.spare])
    assert done.stdout.split()[::2] == [site.spare]
    assert (site.homes / site.spare).stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("HUB_THREADS", "0"),
        ("HUB_THREADS", "many"),
        ("HUB_GROUP", "no such group"),
        ("HUB_URL", "8000"),
        ("HUB_URL", "http://127.0.0.1:port"),
        ("HUB_URL", "https://127.0.0.1:8000"),
        ("HUB_STATE", "home"),
    ],
)
def test_a_bad_setting_is_named(site, setting, value):
    """The file is only read, not served, so a broken check opens no port."""
    done = subprocess.run(
        [sys.executable, CONFIG],
        env=environment(site, **{setting: value}),
        cwd=site.folder,
        capture_output=True,
        text=True,
    )
    assert done.stderr.startswith("Cannot start the hub") and setting in done.stderr
