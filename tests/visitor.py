"""The requests that a browser makes of a Jupyter server."""

import contextlib
import json
import re
import secrets

import requests
import websocket

PATIENCE_S = 300


class Visitor:
    def __init__(self, server):
        self.server, self.http = server, requests.Session()
        self.http.trust_env = False  # no proxy

    def call(self, method, url, **options):
        return self.http.request(method, url, timeout=PATIENCE_S, **options)

    def api(self, method, path, body=None):
        response = self.call(method, f"{self.server}/api/{path}", json=body)
        response.raise_for_status()
        return response.json()

    def connect(self, path):
        url = f"{self.server}/{path}"
        headers = self.http.prepare_request(requests.Request("GET", url)).headers
        return websocket.create_connection(
            url.replace("http", "ws", 1),
            PATIENCE_S,
            header={name: headers[name] for name in ("Cookie", "Authorization") if name in headers},
            http_no_proxy=["127.0.0.1"],
            sslopt={"ca_certs": self.http.verify},
        )

    def open_notebook(self, path):
        """Gives its code cells. Its kernel's socket stays open, as in a tab."""
        cells = self.api("GET", f"contents/{path}")["content"]["cells"]
        session = self.api("POST", "sessions", {"path": path, "type": "notebook"})
        self.channel = self.connect(f"api/kernels/{session['kernel']['id']}/channels")
        return [cell["source"] for cell in cells if cell["cell_type"] == "code"]

    def execute(self, *cells):
        """Everything that the cells print, show or raise."""
        output = ""
        for code in cells:
            header = {"msg_id": secrets.token_hex(), "msg_type": "execute_request"}
            request = {"header": header | {"version": "5.3"}, "channel": "shell"}
            request |= {"content": {"code": code, "silent": False, "stop_on_error": False}}
            self.channel.send(json.dumps(request | {"parent_header": {}, "metadata": {}}))
            content = {}
            while content.get("execution_state") != "idle":
                frame = self.channel.recv()
                reply = json.loads(frame) if isinstance(frame, str) else {}
                if reply.get("parent_header", {}).get("msg_id") == header["msg_id"]:
                    content = reply["content"]
                    output += content.get("text", "")
                    output += content.get("data", {}).get("text/plain", "")
                    if reply["msg_type"] == "error":
                        output += f"Raised {content['ename']}: {content['evalue']}\n"
        return output

    def in_terminal(self, command):
        name, output = self.api("POST", "terminals")["name"], ""
        with contextlib.closing(self.connect(f"terminals/websocket/{name}")) as terminal:
            terminal.send(json.dumps(["stdin", f"{command}; echo status $?\r"]))
            while not re.search(r"status \d", output):
                kind, text = json.loads(terminal.recv())
                output += text if kind == "stdout" else ""
        return output

    def save_output(self, path, output):
        """Save a notebook that has this one output, and give the output that was stored."""
        cell = {"cell_type": "code", "id": "a", "source": "", "execution_count": 1}
        notebook = {"nbformat": 4, "nbformat_minor": 5, "metadata": {}}
        notebook["cells"] = [cell | {"metadata": {}, "outputs": [output]}]
        self.api("PUT", f"contents/{path}", {"type": "notebook", "content": notebook})
        return self.api("GET", f"contents/{path}")["content"]["cells"][0]["outputs"][0]


def widget_output(metadata, **pictures):
    data = {"application/vnd.jupyter.widget-view+json": {"model_id": "0"}, "text/plain": "A widget"}
    data |= {f"image/{kind}": picture for kind, picture in pictures.items()}
    return {"output_type": "display_data", "data": data, "metadata": metadata}


COURSE_WIDGET = widget_output({"image/png": {"alt": "A picture"}}, png="AAAA")
