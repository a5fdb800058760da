"""`Commit`, on repositories that the tests make."""

import importlib.metadata
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from companion.emulator import CheckoutError, Commit, CompileError

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="it needs git")
needs_nvcc = pytest.mark.skipif(
    not any(importlib.metadata.distributions(name="nvidia-cuda-nvcc")),
    reason="it needs the nvcc extra",
)
FILES = {
    "src/put.cu": "__global__ void put(int* x) { *x = NUMBER; }",
    "src/hosted.cu": '#include "lib/number.h"\n__global__ void put(int* x) { *x = number; }\n'
    "void launch(int* x) { put<<<1, 1>>>(x); }",
    "include/lib/number.h": "constexpr int number = NUMBER;",
    "README.md": "Version NUMBER",
}


def git(folder, *arguments):
    settings = ["-c", "user.name=a", "-c", "user.email=a@example.org", "-c", "commit.gpgsign=0"]
    subprocess.run(["git", "-C", folder, *settings, *arguments], check=True, capture_output=True)


def write(folder, number):
    for name, text in FILES.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text.replace("NUMBER", str(number)))


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """It has two commits, and work that is in neither."""
    folder = tmp_path_factory.mktemp("my checkout é")
    git(folder, "init")
    (folder / "alias.md").symlink_to("README.md")
    (folder / "away.md").symlink_to(tmp_path_factory.mktemp("elsewhere"))
    for number in 1, 2:
        write(folder, number)
        git(folder, "add", ".")
        git(folder, "commit", "-m", f"Put {number}")
    write(folder, 3)
    git(folder, "add", "README.md")
    return folder


def put_by(kernel):
    kernel[1, 1](x := np.zeros(1, np.int32))
    return x[0]


def test_each_commit_has_its_own_kernel_and_the_checkout_is_untouched(cpp, checkout):
    def state():
        return {x: (x.lstat().st_mtime_ns, x.lstat().st_size) for x in checkout.rglob("*")}

    was = state()
    old, new = Commit(checkout, "HEAD^"), Commit(f" {checkout}/ ", " HEAD\n")
    assert [put_by(x.load("src/put.cu", "put")) for x in (old, new)] == [1, 2]
    assert repr(old).endswith(" Put 1>") and state() == was


def test_a_file_as_people_type_it(checkout):
    commit = Commit(checkout, "HEAD")
    for file in "./src/put.cu", "src\\put.cu", " src/put.cu ", checkout / "src/put.cu":
        assert "*x = 2" in commit.read(file)
    assert commit.read("alias.md") == "Version 2" and not (commit.folder / "away.md").exists()


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("abcdef12", "has no commit 'abcdef12'.*git fetch"),
        ("HEAD~2", "has no commit"),
        ("HEAD^..HEAD", "has no commit"),
        ("--all", "has no commit"),
        ("#24360", "git fetch origin pull/24360/head:pr-24360"),
        ("https://example.org/a/b/pull/7/files", "pull/7/head"),
        (24360, "in quotes"),
        ("", "in quotes"),
    ],
)
def test_a_wrong_commit(checkout, name, cause):
    with pytest.raises(CheckoutError, match=cause):
        Commit(checkout, name)


def test_a_wrong_checkout(checkout, tmp_path):
    with pytest.raises(CheckoutError, match="there is no folder"):
        Commit(tmp_path / "none", "HEAD")
    with pytest.raises(CheckoutError, match=r"not the top.*inside the checkout .*my checkout"):
        Commit(checkout / "src", "HEAD")
    git(tmp_path, "clone", "--depth=1", checkout.as_uri(), "shallow")
    with pytest.raises(CheckoutError, match="--unshallow"):
        Commit(tmp_path / "shallow", "HEAD^")


@pytest.mark.parametrize(
    ("file", "settings", "cause"),
    [
        ("b/src/put.cu", {}, r"Did you mean src/put.cu\?"),
        ("src/putt.cu", {}, r"Did you mean src/put.cu\?"),
        ("../put.cu", {}, "outside the checkout"),
        ("README.md", {}, "not a kernel's file"),
        ("src/hosted.cu", {"include": ["includes"]}, "includes, which is not a folder"),
        ("src/hosted.cu", {"include": ["ggml/src"]}, r"Did you mean src\?"),
    ],
)
def test_a_wrong_file(checkout, file, settings, cause):
    with pytest.raises(CheckoutError, match=cause):
        Commit(checkout, "HEAD").load(file, **settings)


def test_a_wrong_kernel_names_the_commit_and_the_right_ones(cpp, checkout):
    commit = Commit(checkout, "HEAD")
    with pytest.raises(ValueError, match=f"put.cu at {commit.name}, 'get'.*Name one of: put"):
        commit.load("src/put.cu", "get")


def test_without_git_two_folders_serve(checkout, tmp_path, monkeypatch):
    write(tmp_path / "old", 7)
    monkeypatch.setenv("PATH", "")
    assert Commit(tmp_path, "old").read("README.md") == "Version 7"
    with pytest.raises(CheckoutError, match="git is not installed"):
        Commit(checkout, "HEAD")


def test_without_nvcc(checkout, monkeypatch):
    commit = Commit(checkout, "HEAD")
    monkeypatch.setenv("PATH", "")
    monkeypatch.setattr("companion.emulator.routes.nvcc.has_compiler", lambda: False)
    with pytest.raises(CompileError, match="--extra nvcc"):
        commit.load("src/hosted.cu")


@needs_nvcc
def test_headers_are_the_commits_own_and_a_missing_one_is_located(checkout):
    old = Commit(checkout, "HEAD^")
    assert put_by(old.load("src/hosted.cu", include=[checkout / "include"])) == 1
    with pytest.raises(CompileError, match=r"(?s), src/hosted.cu:1.*Add 'include' to `include`"):
        old.load("src/hosted.cu")


@needs_nvcc
def test_a_folder_that_is_in_no_commit_is_taken_as_it_is(checkout):
    (header := Path(checkout, "generated/lib/number.h")).parent.mkdir(parents=True)
    header.write_text("constexpr int number = 9;")
    assert put_by(Commit(checkout, "HEAD").load("src/hosted.cu", include="generated")) == 9
