import nbformat
import pytest

from companion.cli import main
from companion.commands.start import LEDGER, copy_lessons
from companion.resources import NOTEBOOKS


@pytest.fixture
def release(tmp_path):
    (tmp_path / "release/solutions").mkdir(parents=True)
    (tmp_path / "release/01.ipynb").write_text("first edition")
    (tmp_path / "release/solutions/01.ipynb").write_text("solved")
    return tmp_path / "release"


@pytest.fixture
def folder(tmp_path, release):
    folder = tmp_path / "Zoë's lessons"
    copy_lessons(folder, release)
    (folder / "01.ipynb").write_text("my work")
    return folder


def lessons(folder):
    return sorted(path.read_text() for path in folder.glob("*.ipynb"))


def test_starting_again_changes_nothing(folder, release):
    assert copy_lessons(folder, release) == []
    assert lessons(folder) == ["my work"]
    assert (folder / "solutions/01.ipynb").read_text() == "solved"


def test_an_upgrade_arrives_beside_the_learners_copy_once(folder, release):
    (release / "01.ipynb").write_text("second edition")
    (news,) = copy_lessons(folder, release)
    (beside,) = folder.glob("01.new-*.ipynb")
    assert beside.name in news
    assert lessons(folder) == ["my work", "second edition"]

    beside.write_text("more work")
    (release / "01.ipynb").write_text("third edition")
    copy_lessons(folder, release)
    assert copy_lessons(folder, release) == []
    assert lessons(folder) == ["more work", "my work", "third edition"]


def test_a_deleted_lesson_comes_back(folder, release):
    (folder / "01.ipynb").unlink()
    copy_lessons(folder, release)
    assert lessons(folder) == ["first edition"]


def test_a_lost_ledger_loses_no_work(folder, release):
    (folder / LEDGER).unlink()
    copy_lessons(folder, release)
    assert lessons(folder) == ["first edition", "my work"]
    assert len(list(folder.glob("solutions/*"))) == 1


def test_a_file_in_place_of_the_folder_is_named(tmp_path, capsys):
    (tmp_path / "notes").write_text("mine")
    assert main(["start", str(tmp_path / "notes"), "--copy-only"]) == 1
    assert "notes: it is a file" in capsys.readouterr().err
    assert (tmp_path / "notes").read_text() == "mine"


def test_an_unknown_home_is_named(capsys):
    with pytest.raises(SystemExit):
        main(["start", "~no such user/lessons", "--copy-only"])
    assert "cannot follow '~no such user/lessons'" in capsys.readouterr().err


def test_no_solutions_leaves_no_link_to_one_and_can_be_undone(tmp_path):
    assert main(["start", str(tmp_path), "--copy-only", "--no-solutions"]) == 0
    assert not (tmp_path / "solutions").exists()
    delivered = sorted(tmp_path.glob("*.ipynb"))
    assert [x.name for x in delivered] == sorted(x.name for x in NOTEBOOKS.glob("*.ipynb"))
    for path in delivered:
        assert not any("(solutions/" in cell.source for cell in nbformat.read(path, 4).cells)
    assert copy_lessons(tmp_path, solutions=False) == []

    copy_lessons(tmp_path)
    assert sorted(tmp_path.glob("*.ipynb")) == delivered
    assert all(x.read_bytes() == (NOTEBOOKS / x.name).read_bytes() for x in delivered)
    assert (tmp_path / "solutions" / delivered[0].name).exists()


def test_only_unedited_solutions_are_taken_back(folder, release):
    (release / "solutions/01.ipynb").write_text("solved again")
    copy_lessons(folder, release)
    (release / "solutions/01.ipynb").write_text("solved a third time")
    (folder / "solutions/.ipynb_checkpoints").mkdir()
    (folder / "solutions/.ipynb_checkpoints/01-checkpoint.ipynb").write_text("solved")
    (folder / "solutions/01.ipynb").write_text("solved, with my notes")
    news = copy_lessons(folder, release, solutions=False)
    assert [x.read_text() for x in folder.glob("solutions/*")] == ["solved, with my notes"]
    assert [line.split()[0] for line in news] == ["Removed", "Kept", "Removed"]
    assert lessons(folder) == ["my work"]


def test_the_packages_own_solutions_are_never_taken_back(tmp_path, release):
    with pytest.raises(ValueError, match="package's own"):
        copy_lessons(release, release, solutions=False)
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/solutions").symlink_to(release / "solutions")
    copy_lessons(tmp_path / "mine", release, solutions=False)
    assert (release / "solutions/01.ipynb").exists()
