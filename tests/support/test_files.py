import pytest

from layerkit.support.files import files_under


def test_files_come_level_by_level_from_the_folders_that_are_entered(tmp_path):
    for name in ("z", ".hidden", "a/deep/x", "a/y", "b/y", ".git/y", "left/y"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "link").symlink_to("z")
    (tmp_path / "loop").symlink_to("loop")
    found = files_under(tmp_path, lambda folder: folder.name != "left")
    names = [str(file.relative_to(tmp_path)) for file in found]
    assert names == ["link", "z", "a/y", "b/y", "a/deep/x"]


def test_a_folder_that_cannot_be_listed_is_empty_or_an_error(tmp_path):
    assert list(files_under(tmp_path / "absent", bool)) == []
    with pytest.raises(FileNotFoundError):
        list(files_under(tmp_path / "absent", bool, is_strict=True))
