import pytest

from data.pipeline import write
from modelbuild_formats import Tensor

TABLE = "a,b,c,gesture\n1.5,2,-0.25,open\n3,4e1,0.5,close\n"
EUROPEAN = TABLE.replace(",", ";").replace(".", ",")
ROWS = [[1.5, 2, -0.25], [3, 40, 0.5]]
SHAPE = (1, 3)


@pytest.fixture
def table(tmp_path):
    return lambda content: write(tmp_path / "table.csv", content)


@pytest.mark.parametrize(
    "content",
    [
        TABLE,
        EUROPEAN,
        EUROPEAN.replace(";", "\t").replace("\n", "\r\n").encode("utf-16"),
        TABLE.replace("\n", "\r").encode("utf-8-sig"),
        f"sep=;\nGestures, 2024;;;\n;;;\n{EUROPEAN};;;\n",
        f"Recorded by,Ann\nRows,2\n\n{TABLE}",
        TABLE.replace("open\n", "open\n\n  \n,,,\n"),
        TABLE.replace(",", ", ").replace("gesture", "Gesture "),
        TABLE.replace("\n", ",\n"),
        TABLE.replace("a,b,c", "400,410,420"),
        TABLE.replace("a,b", "a (°),b").encode("cp1252"),
        '"a","b","c","gesture"\n"1,5","2","-0,25","open"\n"3","40","0,5","close"\n',
        ",a,b,c,gesture\n0,1.5,2,-0.25,open\n1,3,40,0.5,close\n",
        "time,gesture,a,b,c,note\n10:00,open,1.5,2,-0.25,\n10:01,close,3,40,0.5,late\n",
    ],
)
def test_a_table_is_read_alike_however_it_was_saved(content, table, read):
    found = read(table(content), SHAPE, label_column="gesture")
    assert (found["x"].tolist(), found["labels"].tolist(), found.classes) == (ROWS, [1, 0], ("close", "open"))


@pytest.mark.parametrize(
    ("content", "column"),
    [
        ("1,1.5,2,-0.25\n0,3,40,0.5\n", 0),
        ("Gestures\n1,5;2;-0,25;open\n3;40;0,5;close\n", -1),
        ("a,b,c,Label\n1.5,2,-0.25,1.0\n3,40,0.5,0.0\n", None),
        ("0,1,2,3\n1.5,2,-0.25,1\n3,40,0.5,0\n", 3),
        ("1.5,2,-0.25,2\n3,40,0.5,1\n", 3),
    ],
)
def test_labels_are_found_by_position_or_by_their_usual_name(content, column, table, read):
    found = read(table(content), SHAPE, label_column=column)
    assert (found["x"].tolist(), found["labels"].tolist()) == (ROWS, [1, 0])


def test_numbers_are_positions_in_a_labels_file(table, read, refusal, tmp_path):
    keys = {"label_column": 0, "classes": 3, "labels": write(tmp_path / "labels.txt", "a\nb\nc\n")}
    assert read(table("2,1,1,1\n1,1,1,1\n"), SHAPE, **keys)["labels"].tolist() == [2, 1]
    assert "`3`, which `labels` lacks" in refusal(table("3,1,1,1\n"), SHAPE, **keys)


def test_a_regressions_targets_stay_as_they_are(table, read):
    assert read(table("1,1,1,2.5\n1,1,1,7\n"), SHAPE, classes=1, label_column=3)["labels"].tolist() == [
        2.5,
        7,
    ]


def test_columns_choose_and_order_the_features(table, read):
    found = read(table(TABLE), (1, 2), columns=("c", 0), preprocessing={"mean": (0, 1), "std": (0.5, 1)})
    assert found["x"].tolist() == [[-0.5, 0.5], [1, 2]]


def test_several_inputs_take_the_columns_of_their_names(table, read):
    found = read(table(TABLE), [Tensor("gesture", "string", (None,)), Tensor("b", "int64", (None, 1))])
    assert (found["gesture"].tolist(), found["b"].tolist()) == ([b"open", b"close"], [[2], [40]])


def test_rows_are_the_steps_of_a_time_series(table, read, refusal):
    assert read(table(TABLE), (1, 2, 3))["x"].tolist() == [ROWS]
    assert read(table(TABLE), (1, None, 3))["x"].tolist() == [ROWS]
    assert read(table("1,2,3,4,5,6\n"), (1, 2, 3))["x"].tolist() == [[[1, 2, 3], [4, 5, 6]]]
    assert "2 rows, and a sample of `x` takes 5" in refusal(table(TABLE), (1, 5, 3))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (TABLE.replace("1.5", "n/a"), "line 2, column `a` has `n/a`, which is not a number"),
        (TABLE.replace("4e1", ""), "line 3, column `b` is empty"),
        (TABLE.replace("4e1", "NaN"), "`NaN`, which is not a number"),
        (TABLE.replace("4e1", '"1,234"'), "`1,234`, which is ambiguous"),
        (EUROPEAN.replace("4e1", "1.234,5"), "`1.234,5`, which is ambiguous"),
        (TABLE + "1,5,2,3,open\n", "line 4 has 5 cells"),
        (TABLE.replace("close", ""), "line 3, column `gesture` is empty"),
        (TABLE.replace("gesture", "gestures"), "did you mean `gestures`?"),
        (TABLE.partition("\n")[2], "no header that names `gesture`"),
        ("id," + TABLE.replace("\n", "\n7,", 2), "4 columns for `x`, which is [?, 3]"),
        (TABLE.replace("open", "café").encode("cp1252"), "not Unicode text"),
        ("a,b,c,gesture\n", "no rows"),
        ("", "no rows"),
    ],
)
def test_a_table_that_could_be_misread_is_refused(content, cause, table, refusal):
    message = refusal(table(content), SHAPE, label_column="gesture")
    assert cause in message
    assert "table.csv" in message


def test_a_bad_first_row_is_not_taken_for_a_header(table, refusal):
    assert "line 1, column 0 has `n/a`" in refusal(table("n/a,n/a,3\n1,2,3\n"), SHAPE)
    assert "line 1, column 1 is empty" in refusal(table("1,,3\n1,2,3\n1,2,3\n"), SHAPE)


def test_the_tables_of_a_folder_must_agree(refusal, tmp_path):
    write(tmp_path / "1.csv", TABLE)
    write(tmp_path / "2.csv", TABLE.replace("a,b", "b,a"))
    assert "columns b, a, c, but earlier files have a, b, c" in refusal(tmp_path, SHAPE)


def test_the_calibrations_table_shares_the_label_column_and_the_classes(table, read, tmp_path):
    keys = {"label_column": "gesture", "classes": 3}
    train = write(tmp_path / "train.csv", TABLE.replace("close", "aim"))
    found = read(table(TABLE), SHAPE, calibration=train, **keys)
    assert (found.classes, found["labels"].tolist(), found.notes) == (("aim", "close", "open"), [2, 1], [])
    found = read(table(TABLE), SHAPE, calibration=write(train, "b,a,c\n1,2,3\n"), label_column="gesture")
    assert found.notes == ["check.data has the columns a, b, c, but quantization.calibration has b, a, c"]
