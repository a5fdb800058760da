"""JupyterLab as `kernel-review start` opens it, and a browser to drive it."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import time

import pytest
from playwright.sync_api import sync_playwright

QUIET_BROWSER = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
    "--disable-background-networking", "--disable-component-update",
]  # fmt: skip
SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},  # draw off-screen cells too
    "apputils-extension/notification": {"fetchNews": "false"},
}
# Root ignores permissions unless it gives up that right.
AS_A_USER = (
    ["setpriv", "--bounding-set=-dac_override", "--inh-caps=-dac_override"]
    if hasattr(os, "geteuid") and os.geteuid() == 0
    else []
)
COMMAND = [*AS_A_USER, sys.executable, "-m", "companion.cli"]


def kernel_review(*arguments, **variables):
    """The exit status of a command that ends by itself, and all that it printed."""
    done = subprocess.run(
        [*COMMAND, *arguments],
        env=os.environ | variables,
        capture_output=True,
        text=True,
        timeout=120,
    )
    return done.returncode, done.stdout + done.stderr


@contextlib.contextmanager
def started(folder, jupyter_config=None, **variables):
    """Runs with no terminal. Yields the address and token in the link that a learner clicks."""
    for plugin, values in SETTINGS.items():
        file = folder / f"config/lab/user-settings/@jupyterlab/{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))
    config = {"LabApp": {"open_browser": False, "expose_app_in_browser": True}}
    (folder / "config/jupyter_server_config.json").write_text(
        json.dumps(config | (jupyter_config or {}))
    )
    variables |= {"JUPYTER_CONFIG_DIR": str(folder / "config")}
    variables |= {"JUPYTER_DATA_DIR": str(folder / "data")}
    log = folder / "lab.log"
    with log.open("w") as output:
        server = subprocess.Popen(
            [*COMMAND, "start", folder / "lessons"],
            env=os.environ | variables,
            stdout=output,
            stderr=output,
            stdin=subprocess.DEVNULL,
            start_new_session=True,
        )
    try:
        deadline = time.monotonic() + 90
        while not (
            link := re.search(r"(http://127\.0\.0\.1:\d+)/\S*token=(\w+)\s", log.read_text())
        ):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.1)
        yield link[1], link[2]
    finally:
        server.terminate()
        server.wait(30)


@contextlib.contextmanager
def browser():
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.fail("chromium is not on the PATH. Install it, as with `apt-get install chromium`")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=QUIET_BROWSER)


def new_page(browser, **options):
    page = browser.new_page(**{"viewport": {"width": 1280, "height": 1000}} | options)
    page.set_default_timeout(120_000)
    return page


def await_notebook(page, name):
    page.wait_for_function(
        """name => {
            const panel = window.jupyterapp?.shell.currentWidget;
            return panel?.context?.path === name
                && panel.sessionContext.kernelDisplayStatus === 'idle';
        }""",
        arg=name,
    )


def run_all_cells(page, name):
    await_notebook(page, name)
    page.evaluate("async () => { await jupyterapp.commands.execute('notebook:run-all-cells') }")
