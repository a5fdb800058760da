"""A learner's visit to the hub."""

import re
import time
from concurrent.futures import ThreadPoolExecutor

from companion.commands.start import FIRST_LESSON
from tests.hub.classroom import wait_for
from tests.visitor import Visitor

LESSONS = "kernel-review-lessons"


def at_once(function, items):
    with ThreadPoolExecutor(len(items)) as pool:
        return list(pool.map(function, items))


class Learner(Visitor):
    def __init__(self, hub, name):
        super().__init__(f"{hub.url}/user/{name}")
        self.hub, self.name, self.responses = hub, name, []
        self.http.verify = hub.authority
        self.http.hooks["response"].append(self._note)

    def _note(self, response, **_):
        self.responses.append((response.status_code, response.url, response.elapsed))

    def failures(self):
        return [(status, url) for status, url, _ in self.responses if status >= 400]

    def call(self, method, url, **options):
        path = "/hub/" if url.startswith(f"{self.hub.url}/hub/") else f"/user/{self.name}/"
        headers = {"X-XSRFToken": self.http.cookies.get("_xsrf", "", path=path)}
        return super().call(method, url, headers=headers, **options)

    def log_in(self, password):
        self.call("GET", url := f"{self.hub.url}/hub/login")
        form = {"username": self.name, "password": password}
        return self.call("POST", url, data=form, allow_redirects=False).status_code

    def start_server(self):
        """The waiting page holds a stream of progress open until the server is ready."""
        self.call("GET", f"{self.hub.url}/hub/spawn")
        progress = self.call("GET", f"{self.hub.url}/hub/api/users/{self.name}/server/progress")
        assert '"ready": true' in progress.text, progress.text

    def open_lesson(self, lesson=FIRST_LESSON):
        """Lab's page and scripts, the notebook, and a kernel that answers. Gives when it began."""
        began = time.monotonic()
        page = self.call("GET", f"{self.server}/lab/tree/{LESSONS}/{lesson}").text
        scripts = re.findall(r'<script[^>]* src="([^"]+)', page)
        assert scripts and "jupyter-config-data" in page
        needs = [f"{self.server}/{path}" for path in ("lab/api/settings", "api/kernelspecs")]
        at_once(lambda url: self.call("GET", url), [*needs, *(self.hub.url + s for s in scripts)])
        self.cells = self.open_notebook(f"{LESSONS}/{lesson}")
        assert self.execute("6 * 7") == "42"
        return began

    def stop_server(self):
        self.call("GET", f"{self.hub.url}/hub/home")
        url = f"{self.hub.url}/hub/api/users/{self.name}"
        self.call("DELETE", f"{url}/server").raise_for_status()
        wait_for(lambda: not self.call("GET", url).json()["servers"], self.hub.log)


def arrive(site, hub):
    """The whole class logs in at once, and waits for its servers."""
    learners = [Learner(hub, name) for name in site.names]
    assert set(at_once(lambda one: one.log_in(site.passwords[one.name]), learners)) == {302}
    at_once(Learner.start_server, learners)
    return learners
