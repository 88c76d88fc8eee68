"""Every Python and SQL block of the README and the docs runs, in page order."""

import doctest
import re
from pathlib import Path

import duckdb
import pytest

import polars_const as const

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    return re.findall(r"^```(python|sql)\n(.*?)^```", page.read_text("utf-8"), re.M | re.S)


@pytest.mark.parametrize("page", [*filter(blocks, PAGES)], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    runner = doctest.DocTestRunner(optionflags=doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS)
    with const.register(duckdb.connect()) as con:
        for language, code in blocks(page):
            if language == "sql":
                con.execute(code).fetchall()
            elif ">>>" in code:
                test = doctest.DocTestParser().get_doctest(code, names, page.name, str(page), 0)
                assert runner.run(test, clear_globs=False).failed == 0
                names = test.globs
            else:
                exec(code, names)


@each_page
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
