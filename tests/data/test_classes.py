"""Folders of classes, and the file that names them."""

import unicodedata

import pytest

from data.pipeline import write

SHAPE = (1, 2)


@pytest.fixture
def folder(tmp_path):
    def make(*classes):
        for index, name in enumerate(classes):
            write(tmp_path / "data" / name / f"{index}.csv", f"{index},0.5\n")
        return tmp_path / "data"

    return make


def labels_in_given_order(found):
    return found["labels"][found["x"][:, 0].argsort()].tolist()


def test_classes_are_sorted_and_an_empty_one_keeps_its_place(folder, read):
    (folder("dog", "Zebra", "dog/puppies") / "cat").mkdir()
    found = read(folder(), SHAPE, classes=3)
    assert (found.classes, labels_in_given_order(found)) == (("Zebra", "cat", "dog"), [2, 0, 2])


def test_stray_files_are_passed_over(folder, read):
    for name in (
        ".DS_Store",
        "cat/._0.csv",
        "cat/Thumbs.db",
        "__MACOSX/cat/0.csv",
        ".ipynb_checkpoints/a.csv",
    ):
        write(folder("cat", "dog") / name, b"\0")
    assert read(folder(), SHAPE).notes == []
    write(folder() / "cat/photo.heic", b"\0")
    write(folder() / "index.csv", "a,b")
    found = read(folder(), SHAPE)
    assert found["labels"].tolist() == [0, 1]
    assert found.notes == [
        "check.data: passed over 2 files beside the samples: `cat/photo.heic`, `index.csv`"
    ]


@pytest.mark.parametrize("names", [("", ""), ("train", "test")])
def test_a_flat_folder_or_one_of_splits_has_no_classes(names, folder, read):
    assert [list(sample.arrays) for sample in read(folder(*names), SHAPE).samples] == [["x"], ["x"]]


def test_too_few_classes_are_not_numbered_by_guess(folder, read):
    found = read(folder("cat", "dog"), SHAPE, classes=10)
    assert "labels" not in found.samples[0].arrays
    assert "no output has 2 scores" in found.notes[0]


def test_numbers_that_sort_otherwise_as_text_get_a_warning(folder, read):
    assert "sorted as text" in read(folder("2", "10"), SHAPE).notes[0]


@pytest.mark.parametrize(
    "content",
    [
        "sea lion\ncafé\nother".encode(),
        "sea lion \r\ncafé\r\nother\r\n\r\n".encode("utf-8-sig"),
        "sea lion\rcafé\rother\r".encode("utf-16"),
        unicodedata.normalize("NFD", "sea lion\ncafé\nother\n").encode(),
        "0 sea lion\n1 café\n2 other\n".encode(),
    ],
)
def test_a_file_gives_the_order_however_it_was_saved(content, folder, read, tmp_path):
    data = folder(unicodedata.normalize("NFD", "café"), "sea lion")
    found = read(data, SHAPE, classes=3, labels=write(tmp_path / "labels.txt", content))
    assert (found.classes, labels_in_given_order(found)) == (("sea lion", "café", "other"), [1, 0])


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"cat\ndogs\n", "the class `dog`, which `labels` lacks | for `dog`, did you mean `dogs`?"),
        (b"cat\ndog\ncat\n", "`cat` on lines 1, 3"),
        (b"cat\n\ndog\n", "no name on line 2"),
        (b"\n", "is empty"),
        (b'["cat", "dog"]', "JSON"),
        ("cat\ndog\ncafé".encode("cp1252"), "not Unicode text at line 3"),
    ],
)
def test_a_file_that_cannot_number_the_classes_is_refused(content, cause, folder, refusal, tmp_path):
    assert cause in refusal(folder("cat", "dog"), SHAPE, labels=write(tmp_path / "labels.txt", content))


def test_what_nothing_reads_is_refused_with_what_is_read(refusal, tmp_path):
    assert "holds only `a.heic` | give an .npz" in refusal(write(tmp_path / "a.heic", "").parent, SHAPE)
    assert "nothing reads `.xlsx`" in refusal(write(tmp_path / "a.xlsx", "PK"), SHAPE)
    assert "git lfs pull" in refusal(write(tmp_path / "a.csv", "version https://git-lfs.github.com"), SHAPE)
