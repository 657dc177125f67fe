"""--junit and --markdown."""

from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from core.toy_workspace import PLUGIN, ToyWorkspace
from modelbuild_ci import markdown_table

TEXTS = [
    "a | b", "<img src=x>", "]]> &amp; &", "`code` **bold** _x_ ~~y~~ $z$", "[link](x) ![i](y)", "# title",
    "back\\|slash", "snake_case", "@someone #12 :smile: http://x.y www.x.y",
]  # fmt: skip


def render(text):
    """As GitHub does, and as XML, so that a test can tell tags from text."""
    html = MarkdownIt("commonmark").enable(["table", "strikethrough"]).render(text)
    return ElementTree.fromstring(f"<body>{html.replace('<br>', '<br/>')}</body>".replace("\u2060", ""))


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    toy = ToyWorkspace(tmp_path_factory.mktemp("ci"))
    toy.write("toy_plugin.py", PLUGIN.replace('"the toy is wrong"', repr("\n".join(["\0\ufffe", *TEXTS]))))
    broken = {"source": "a.toy", "options": {"fault": "check"}}
    toy.targets({"a&[b]": {"source": "a.toy"}, "bad": broken, "after": {"source": ":bad"}})
    for _ in range(2):  # The second build has less to do, and must say as much.
        for name in ("junit.xml", "summary.md"):
            (toy.root / name).unlink(missing_ok=True)
        assert toy.build("-k", "//...", "--junit", "junit.xml", "--markdown", "summary.md").exit_code == 3
    return toy.root


def test_junit_has_a_case_for_each_target(written):
    suite = ElementTree.parse(written / "junit.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "skipped")] == ["3", "1", "1"]
    cases = {case.get("name"): case[0] for case in suite}
    assert {name: child.tag for name, child in cases.items()} == {
        "//:a&[b]": "system-out",
        "//:bad": "failure",
        "//:after": "skipped",
    }
    assert "\n".join(TEXTS) in cases["//:bad"].text


def test_markdown_has_a_row_for_each_target_and_errors_stay_text(written):
    page = render((written / "summary.md").read_text())
    rows = [[cell.text for cell in row][:3] for row in page.iterfind(".//tbody/tr")]
    assert rows == [["//:bad", "failed", None], ["//:after", "skipped", None], ["//:a&[b]", "cached", "6 B"]]
    (item,) = page.iterfind(".//li")
    assert {child.tag for child in item} == {"strong", "br"}
    assert set(TEXTS) < {child.tail for child in item}


def test_a_cell_stays_text():
    table = markdown_table(["Text"], [[text] for text in TEXTS])
    assert [(cell.text, len(cell)) for cell in render(table).iterfind(".//td")] == [(t, 0) for t in TEXTS]
    assert not any(trigger in table for trigger in ("@s", "#1", ":s", "://", "www.x"))
