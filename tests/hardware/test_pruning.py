import os
import time

import pytest

from companion.hardware.pruning import KEPT_DAYS, keep_and_prune

ENTRY, DRAFT = "reduce_rows-" + "e" * 24, "draft-" + "d" * 32


def age(path, days=KEPT_DAYS + 1):
    os.utime(path, (time.time() - days * 24 * 3600,) * 2)
    return path


def old_folder(path, *names):
    path.mkdir()
    for name in names:
        (path / name).touch()
        age(path / name)
    return age(path)


def test_only_our_folders_go_and_only_when_long_unused(tmp_path):
    own, abandoned, used, read, mixed, empty = (tmp_path / (digit * 24) for digit in "012345")
    for folder in own, abandoned, used, read, tmp_path / "another-tool":
        old_folder(folder, ENTRY, DRAFT)
    old_folder(mixed, ENTRY, "notes.txt"), old_folder(empty)
    age(used, KEPT_DAYS - 1), age(read / ENTRY, 1)
    before = set(tmp_path.iterdir())
    keep_and_prune(own)
    assert before - set(tmp_path.iterdir()) == {abandoned}
    keep_and_prune(used)
    assert (own / ENTRY).exists()


@pytest.mark.skipif(os.name == "nt", reason="a link needs a privilege there")
def test_a_link_is_not_followed(tmp_path):
    (tmp_path / ("1" * 24)).symlink_to(old_folder(tmp_path / "elsewhere", ENTRY))
    keep_and_prune(tmp_path / ("0" * 24))
    assert (tmp_path / "elsewhere" / ENTRY).exists()
