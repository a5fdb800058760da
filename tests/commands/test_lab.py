"""The server that `start` opens, on an unhelpful machine."""

import os
import socket
import sys

import psutil
import pytest
import requests

from companion.commands.start import FIRST_LESSON
from tests import lab
from tests.visitor import COURSE_WIDGET, Visitor, widget_output

pytestmark = pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell and modes")


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    (home := tmp_path_factory.mktemp("read-only") / "home").mkdir(0o555)
    return {
        "HOME": str(home),
        "XDG_DATA_HOME": "",
        "JUPYTER_DATA_DIR": "",
        "JUPYTER_RUNTIME_DIR": "",
    }


@pytest.fixture(scope="module")
def proxies():
    """Forms that pip and curl take, for a port of our own on which nothing answers."""
    with socket.create_server(("127.0.0.1", 0)) as held:
        address = f"127.0.0.1:{held.getsockname()[1]}"
        socks = f"socks5://{address}"
        yield {"http_proxy": address, "HTTPS_PROXY": socks, "ALL_PROXY": socks}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("lab")


@pytest.fixture(scope="module")
def learner(folder, home, proxies):
    careless = {"ServerApp": {"ip": "0.0.0.0", "token": ""}, "IdentityProvider": {"token": ""}}
    with lab.started(folder, careless, PATH=os.defpath, **home, **proxies) as (address, token):
        learner = Visitor(address)
        learner.http.headers["Authorization"] = f"token {token}"
        assert learner.open_notebook(FIRST_LESSON)
        yield learner


def test_it_serves_the_lesson_and_logs_no_traceback(learner, folder):
    assert "JupyterLab" in learner.call("GET", f"{learner.server}/lab/tree/{FIRST_LESSON}").text
    assert "Traceback" not in (folder / "lab.log").read_text()


def test_it_is_private_whatever_the_users_configuration_says(learner):
    port = int(learner.server.rsplit(":", 1)[1])
    listening = {
        connection.laddr.ip
        for child in psutil.Process().children()
        for connection in child.net_connections()
        if connection.status == "LISTEN" and connection.laddr.port == port
    }
    assert listening == {"127.0.0.1"}
    with pytest.raises(requests.HTTPError, match="403"):
        Visitor(learner.server).api("GET", "contents")


def test_notebooks_keep_the_proxies(learner, proxies):
    code = f"import os; {{name: os.environ[name] for name in {list(proxies)}}} == {proxies}"
    assert learner.execute(code) == "True"


def test_terminals_and_kernels_find_the_command(learner, folder):
    assert "Kernel Review: 0/" in learner.in_terminal(f"kernel-review progress {folder}/lessons")
    assert "Kernel Review: 0/" in learner.execute("!kernel-review progress .")


def test_a_widget_of_the_course_is_saved_as_its_picture(learner):
    stored = learner.save_output("saved.ipynb", COURSE_WIDGET)
    assert stored == COURSE_WIDGET | {"data": {"image/png": "AAAA", "text/plain": "A widget"}}


@pytest.mark.parametrize(
    "output",
    [
        pytest.param(widget_output({}), id="a learner's slider"),
        pytest.param(widget_output({}, png="AAAA"), id="a widget with its own picture"),
        pytest.param(widget_output({"image/png": 3}, png="AAAA"), id="odd metadata"),
        pytest.param({"output_type": "stream", "name": "stdout", "text": "3"}, id="text"),
    ],
)
def test_any_other_output_is_saved_as_it_is(learner, output):
    assert learner.save_output("saved.ipynb", output) == output


def test_a_read_only_home_names_each_fix(home, tmp_path):
    for arguments, variables, fix in (
        ([], {}, "`kernel-review start FOLDER`"),
        ([tmp_path], {}, "Set JUPYTER_DATA_DIR"),
        (
            [tmp_path],
            {"JUPYTER_DATA_DIR": str(tmp_path), "JUPYTER_RUNTIME_DIR": home["HOME"]},
            "Set JUPYTER_RUNTIME_DIR",
        ),
    ):
        status, said = lab.kernel_review("start", *arguments, **home | variables)
        assert status == 1 and fix in said and "Traceback" not in said


@pytest.mark.parametrize("package", ["jupyter_core", "tornado"])
def test_a_broken_package_is_named_with_its_fix(package, tmp_path):
    (tmp_path / f"{package}.py").write_text(f"raise AttributeError('{package} is damaged')")
    status, said = lab.kernel_review("start", tmp_path, PYTHONPATH=str(tmp_path))
    assert status == 1 and f"{package} is damaged\nFix: " in said and "Traceback" not in said
