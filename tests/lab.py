"""JupyterLab as `kernel-review start` opens it, and a browser to drive it."""

import contextlib
import json
import os
import re
import shutil
import subprocess
import sys
import time

from playwright.sync_api import sync_playwright

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET_BROWSER = [
    "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
    "--disable-background-networking", "--disable-component-update",
]  # fmt: skip
SETTINGS = {
    "notebook-extension/tracker": {"windowingMode": "none"},  # draw off-screen cells too
    "apputils-extension/notification": {"fetchNews": "false"},
}


@contextlib.contextmanager
def started(folder, **jupyter_config):
    """Yields the server's address and token, read from the link that a learner would click."""
    for plugin, values in SETTINGS.items():
        file = folder / f"config/lab/user-settings/@jupyterlab/{plugin}.jupyterlab-settings"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(json.dumps(values))
    jupyter_config["LabApp"] = {"open_browser": False, "expose_app_in_browser": True}
    (folder / "config/jupyter_server_config.json").write_text(json.dumps(jupyter_config))
    variables = {"JUPYTER_CONFIG_DIR": str(folder / "config"), "JUPYTER_RUNTIME_DIR": str(folder)}
    log = folder / "lab.log"
    with log.open("w") as output:
        command = [sys.executable, "-m", "companion.cli", "start", folder / "lessons"]
        server = subprocess.Popen(
            command,
            env=os.environ | variables,
            stdout=output,
            stderr=output,
            stdin=subprocess.DEVNULL,
        )
    try:
        deadline = time.monotonic() + 90
        while not (
            link := re.search(r"(http://127\.0\.0\.1:\d+)/\S*token=(\w+)\s", log.read_text())
        ):
            assert server.poll() is None and time.monotonic() < deadline, log.read_text()
            time.sleep(0.2)
        yield link[1], link[2]
    finally:
        server.terminate()
        server.wait(30)


@contextlib.contextmanager
def browser_page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET_BROWSER)
        page = browser.new_page(viewport={"width": 1280, "height": 1000})
        page.set_default_timeout(120_000)
        yield page
        browser.close()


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
