"""Loading by name, from a mirror on loopback that serves files and no listing."""

import hashlib
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from companion import llama
from tests.llama.folders import CONFIG, ID, MODEL, same_weights, sharded, write

hub = pytest.importorskip("huggingface_hub")
constants = pytest.importorskip("huggingface_hub.constants")
NAME, TIMEOUT_S = "someone/something", 0.5


class Mirror(BaseHTTPRequestHandler):
    def do_HEAD(self):
        server, name = self.server, self.path.rpartition("/")[2]
        server.asked.append(name)
        trouble = server.troubles.get((self.command, name))
        if trouble == "silence":
            server.closing.wait()
            return
        if trouble == "forbidden" or not (server.folder / name).is_file():
            return self.send_error(403 if trouble else 404)
        content = (server.folder / name).read_bytes()
        self.send_response(200)
        self.send_header("X-Repo-Commit", "c" * 40)
        self.send_header("ETag", hashlib.sha256(content).hexdigest())
        self.send_header("Content-Length", len(content))
        self.end_headers()
        size = len(content) // 8 + 1
        for start in range(0, len(content) if self.command == "GET" else 0, size):
            self.wfile.write(content[start : start + size])
            if trouble == "stall":
                server.closing.wait()
                return
            time.sleep(TIMEOUT_S / 5 if trouble == "slow" else 0)

    do_GET = do_HEAD

    def log_message(self, *args):
        pass


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Mirror) as server:
        server.asked, server.troubles, server.closing = [], {}, threading.Event()
        server.folder = write(tmp_path, {})
        endpoint = f"http://127.0.0.1:{server.server_port}"
        settings = {
            "ENDPOINT": endpoint, "HF_HUB_OFFLINE": False, "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
            "HUGGINGFACE_CO_URL_TEMPLATE": endpoint + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "cache"), "HF_ASSETS_CACHE": str(tmp_path / "assets"),
            "HF_HUB_ETAG_TIMEOUT": 10**9, "HF_HUB_DOWNLOAD_TIMEOUT": 10**9,
            "HF_HUB_DISABLE_TELEMETRY": True,
        }  # fmt: skip
        for name, value in settings.items():
            monkeypatch.setattr(constants, name, value)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        hub.close_session()
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.closing.set()
        server.shutdown()
        hub.close_session()


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("files", [{}, sharded(MODEL.weights)], ids=["one file", "shards"])
def test_files_come_by_name_and_a_second_load_asks_nothing(mirror, files):
    (mirror.folder / "model.safetensors").unlink()
    write(mirror.folder, files | {"generation_config.json": {"eos_token_id": ID["<turn>"]}})
    for is_first in True, False:
        mirror.asked.clear()
        model = llama.load(NAME)
        assert same_weights(model.weights, MODEL.weights) and model.stops == {ID["<turn>"]}
        assert bool(mirror.asked) == is_first


def test_a_cache_with_only_the_essentials_works_offline_and_is_completed_online(
    mirror, monkeypatch
):
    write(mirror.folder, {"chat_template.jinja": "x"})
    for name in "config.json", "tokenizer.json", "model.safetensors":
        hub.hf_hub_download(NAME, name)
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    with pytest.warns(UserWarning, match="may lack its chat template"):
        assert llama.load(NAME).encode_question("a") is None
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    assert llama.load(NAME).encode_question("a") == [ID["x"]]


def test_an_unsupported_model_is_refused_before_its_weights_are_fetched(mirror):
    write(mirror.folder, {"config.json": CONFIG | {"model_type": "gpt2"}})
    with pytest.raises(ValueError, match="gpt2"):
        llama.load(NAME)
    assert set(mirror.asked) == {"config.json"}


@pytest.mark.parametrize("name", ["config.json", "model.safetensors"])
def test_a_file_that_is_not_served_is_named_and_asked_for_again(mirror, name):
    (mirror.folder / name).unlink()
    with pytest.raises(OSError, match=f"could not be downloaded.*serves no {name}"):
        llama.load(NAME)
    write(mirror.folder, {})
    assert same_weights(llama.load(NAME).weights, MODEL.weights)


@pytest.mark.parametrize(
    ("request_", "trouble", "cause"),
    [
        (("HEAD", "config.json"), "forbidden", "403"),
        (("HEAD", "config.json"), "silence", "sent nothing for 0.5 s"),
        (("GET", "tokenizer.json"), "silence", "sent nothing for 0.5 s"),
        (("GET", "model.safetensors"), "stall", "sent nothing for 0.5 s"),
    ],
)
def test_a_refusal_or_a_hang_is_explained_and_the_next_try_works(mirror, request_, trouble, cause):
    mirror.troubles[request_] = trouble
    with pytest.raises(OSError, match=f"could not be downloaded.*{request_[1]}.*{cause}"):
        llama.load(NAME, timeout_s=TIMEOUT_S)
    mirror.troubles.clear()
    assert same_weights(llama.load(NAME).weights, MODEL.weights)


def test_a_slow_download_is_no_hang(mirror):
    mirror.troubles["GET", "model.safetensors"] = "slow"
    assert same_weights(llama.load(NAME, timeout_s=TIMEOUT_S).weights, MODEL.weights)


@pytest.mark.parametrize("name", ["no/such/folder", "./missing"])
def test_a_mistyped_folder_is_explained(mirror, name):
    with pytest.raises(OSError, match="is not a folder here"):
        llama.load(name)
