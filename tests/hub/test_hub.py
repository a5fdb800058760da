"""One class of 30 on a real hub, behind TLS. Tests that disturb a learner take one of their own."""

import json
import re
import subprocess
import sys
import threading
import time
from pathlib import Path

import psutil
import pytest

from companion.commands.start import FIRST_LESSON
from tests import lab
from tests.hub.classroom import CONFIG, DOMAIN, add_learners, classroom, environment, running
from tests.hub.learner import LESSONS, Learner, arrive, at_once
from tests.visitor import COURSE_WIDGET

pytestmark = pytest.mark.slow

CLASS_SIZE = 30
THREADS = 1


@pytest.fixture(scope="module")
def site():
    with classroom(CLASS_SIZE) as site:
        yield site


@pytest.fixture(scope="module")
def hub(site):
    with running(site) as hub:
        yield hub


@pytest.fixture(scope="module")
def whole_class(site, hub):
    learners = arrive(site, hub)
    try:
        began = at_once(Learner.open_lesson, learners)
    finally:  # pytest shows this if it fails
        print(re.findall(r".* 5\d\d [A-Z]+ /.*", hub.log.read_text() + hub.tls_log.read_text()))
    assert max(began) - min(began) < 10
    return learners


@pytest.fixture
def learners(whole_class):
    return whole_class[:2]


def test_a_class_opens_a_lesson_at_once_and_no_request_fails(hub, whole_class):
    assert len(whole_class) == CLASS_SIZE
    assert [failure for learner in whole_class for failure in learner.failures()] == []
    assert "Traceback" not in hub.log.read_text()


def test_a_request_outlasts_a_proxy_that_is_starved_of_time(hub, learners):
    (proxy,) = (x for x in hub.process.children() if "--no-x-forward" in x.cmdline())
    assert learners[0].api("GET", "sessions")  # which leaves an idle connection to it
    proxy.suspend()
    threading.Timer(7, proxy.resume).start()
    assert learners[0].api("GET", "sessions")


def test_two_learners_run_a_lesson_at_once(learners):
    for output in at_once(lambda one: one.execute(*one.cells), learners):
        assert "Raised" not in output
        assert output.count("Not attempted.") >= 5


def test_behind_tls_the_cookies_of_a_login_are_secure(learners):
    secure = {cookie.name: cookie.secure for cookie in learners[0].http.cookies}
    logins = "hub-login", "session-id", f"user-{learners[0].name}"
    assert [secure[f"jupyterhub-{name}"] for name in logins] == [True] * 3


def test_terminals_and_kernels_find_the_command(learners):
    assert "Kernel Review: 0/" in learners[0].in_terminal("kernel-review progress")
    assert "Kernel Review: 0/" in learners[0].execute("!kernel-review progress")


def test_a_widget_is_saved_as_its_picture(learners):
    stored = learners[0].save_output("saved.ipynb", COURSE_WIDGET)
    assert set(stored["data"]) == {"image/png", "text/plain"}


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
    ada, bob, *_ = site.names
    attempts = [(ada, "wrong"), (ada, site.passwords[bob]), (ada, site.passwords[ada])]
    attempts.append((site.outsider, site.passwords[site.outsider]))
    statuses = at_once(lambda pair: Learner(hub, pair[0]).log_in(pair[1]), attempts)
    assert statuses == [403, 403, 302, 403]


def test_a_name_may_be_typed_in_capitals(site, hub):
    learner = Learner(hub, site.names[0].upper())
    assert learner.log_in(site.passwords[site.names[0]]) == 302
    learner.call("GET", f"{hub.url}/hub/home")
    assert learner.call("GET", f"{hub.url}/hub/api/user").json()["name"] == site.names[0]


def copy_of(learner):
    """Another browser, with the same cookies."""
    copy = Learner(learner.hub, learner.name)
    copy.http.cookies = learner.http.cookies.copy()
    return copy


def reaches(learner):
    """Whether the hub takes this login, and whether the learner's server does."""
    urls = f"{learner.hub.url}/hub/home", f"{learner.server}/api/contents"
    responses = (copy_of(learner).call("GET", url, allow_redirects=False) for url in urls)
    return [response.status_code == 200 for response in responses]


def is_admitted_again(learner, password):
    again = Learner(learner.hub, learner.name)
    assert again.log_in(password) == 302
    again.start_server()
    again.open_lesson()
    return reaches(again) == [True, True]


def test_logging_out_ends_every_copy_of_the_login_at_once(site, whole_class):
    learner = whole_class[2]
    copy, kernel = copy_of(learner), psutil.Process(int(learner.execute("import os; os.getpid()")))
    assert reaches(copy) == [True, True]
    learner.call("GET", f"{learner.server}/logout")
    assert reaches(copy) == [False, False]
    assert psutil.wait_procs([kernel], 30)[1] == []
    assert is_admitted_again(learner, site.passwords[learner.name])
    assert reaches(copy) == [False, False]


def test_a_new_password_ends_the_logins_and_tokens_of_the_old(hub, whole_class):
    at_hub, at_server, by_token, overtaken = learners = whole_class[3:7]
    by_token.call("GET", f"{hub.url}/hub/home")
    token = by_token.call("POST", f"{hub.url}/hub/api/users/{by_token.name}/tokens").json()["token"]

    def token_works():
        program = Learner(hub, by_token.name)
        program.http.headers["Authorization"] = f"token {token}"
        return program.call("GET", f"{hub.url}/hub/api/user").ok

    assert token_works() and all(reaches(learner) == [True, True] for learner in learners)
    changes = "".join(f"{learner.name}:a new password\n" for learner in learners)
    subprocess.run(["chpasswd"], input=changes, text=True, check=True)
    assert is_admitted_again(overtaken, "a new password")  # before the old login is next used
    time.sleep(6)  # for which the docs let an old login last
    contents = f"{at_server.server}/api/contents"
    assert at_server.call("GET", contents, allow_redirects=False).status_code != 200
    assert at_hub.call("GET", f"{hub.url}/hub/home").url.startswith(f"{hub.url}/hub/login")
    assert not token_works()
    assert all(reaches(learner) == [False, False] for learner in learners)
    assert "Failed to get current user" not in hub.log.read_text()


def test_none_can_read_the_work_of_another(site, learners):
    for owner in learners:
        work = site.homes / owner.name / LESSONS / "work.txt"
        owner.execute(f"import os; print('mine', file=open('{work}', 'w', 1))")
        owner.execute(f"os.chmod('{work}', 0o644); os.chmod('{work.parent}', 0o755)")
        for reader in learners:
            on_disk = reader.execute(f"print(open('{work}').read())")
            by_web = reader.call("GET", f"{owner.server}/files/{LESSONS}/work.txt")
            if reader is owner:
                assert on_disk.strip() == by_web.text.strip() == "mine"
            else:
                assert on_disk.startswith("Raised PermissionError")
                assert by_web.status_code == 403


def test_learners_cannot_read_the_secrets_of_the_hub(hub, learners):
    for name in "cookie_secret", "hub.sqlite":
        assert (hub.state / name).stat().st_size
        assert "PermissionError" in learners[0].execute(f"open('{hub.state / name}')")


def test_all_listen_on_loopback_and_kernels_talk_by_private_sockets(hub, learners):
    def addresses(process):
        return [c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"]

    proxy_and_servers = hub.process.children()
    found = [ip for process in (hub.process, *proxy_and_servers) for ip in addresses(process)]
    assert found == ["127.0.0.1"] * (len(proxy_and_servers) + 2)  # and the hub, and the proxy's API
    for learner in learners:
        kernel = psutil.Process(int(learner.execute("import os; os.getpid()")))
        assert set(addresses(kernel)) <= {"127.0.0.1"}
        code = "import ipykernel; print(ipykernel.get_connection_info(unpack=True)['transport'])"
        assert learner.execute(code) == "ipc\n"
        sockets = Path(kernel.environ()["JUPYTER_RUNTIME_DIR"])
        assert any(path.is_socket() for path in sockets.iterdir())
        assert (sockets.owner(), sockets.stat().st_mode & 0o777) == (learner.name, 0o700)


def test_a_restart_keeps_work_and_closes_an_opened_home(site, whole_class):
    learner = whole_class[7]
    home = site.homes / learner.name
    learner.execute(f"!echo edited > ~/{LESSONS}/solutions/{FIRST_LESSON}; chmod 755 ~")
    assert home.stat().st_mode & 0o777 == 0o755
    learner.stop_server()
    learner.start_server()
    assert (home / LESSONS / "solutions" / FIRST_LESSON).read_text() == "edited\n"
    assert home.stat().st_mode & 0o777 == 0o700


def test_with_subdomains_a_browser_reaches_the_lesson_at_an_origin_of_its_own(site):
    (name, password) = add_learners(site, [site.latecomer]).stdout.split()
    with running(site, subdomains=True, HUB_NO_SOLUTIONS="1") as hub, lab.browser() as browser:
        page = lab.new_page(browser, ignore_https_errors=True)
        page.goto(hub.url)
        page.get_by_label("Username").fill(name)
        page.get_by_label("Password").fill(password)
        page.keyboard.press("Enter")
        page.get_by_text("Python 3 (ipykernel) | Idle").wait_for()
        assert page.url.startswith(f"https://{name}.{DOMAIN}:") and FIRST_LESSON in page.url
    assert not (site.homes / name / LESSONS / "solutions").exists()


def test_a_bad_roster_makes_no_account_and_a_repeat_changes_none(site):
    for name, error in (site.outsider, "already"), ("Ada L", "must be"), (site.spare, "twice"):
        done = add_learners(site, [site.spare, name])
        assert done.returncode == 1 and error in done.stderr
        assert not (site.homes / site.spare).exists()
    done = add_learners(site, [*site.names, site.spare])
    assert done.stdout.split()[::2] == [site.spare]
    assert (site.homes / site.spare).stat().st_mode & 0o777 == 0o700


def refusal(site, **settings):
    """The file is only read, not served, so a broken check opens no port."""
    env = environment(site, **settings)
    done = subprocess.run([sys.executable, CONFIG], env=env, cwd=site.folder, capture_output=True)
    assert done.stderr.startswith(b"Cannot start the hub")
    return done.stderr.decode()


@pytest.mark.parametrize(
    ("setting", "value"),
    [
        ("HUB_THREADS", "0"),
        ("HUB_THREADS", "many"),
        ("HUB_NO_SOLUTIONS", "perhaps"),
        ("HUB_GROUP", "no such group"),
        ("HUB_URL", "8000"),
        ("HUB_URL", "http://127.0.0.1:port"),
        ("HUB_URL", "https://127.0.0.1:8000"),
        ("HUB_STATE", "env"),
    ],
)
def test_a_bad_setting_is_named(site, setting, value):
    assert setting in refusal(site, **{setting: value})


def test_a_missing_proxy_and_the_one_from_pypi_are_named(site, tmp_path):
    assert "npm install" in refusal(site, PATH=str(tmp_path))
    (script := tmp_path / "configurable-http-proxy").write_text("import configurable_http_proxy")
    script.chmod(0o755)
    assert "pip uninstall" in refusal(site, PATH=str(tmp_path))
