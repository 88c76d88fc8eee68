"""Every Python, SQL and shell block of the README and the docs runs, in page order."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import duckdb
import polars as pl
import pytest

import polars_const as const

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
WRITTEN_PAGES = [page for page in PAGES if page.name != "api.md"]  # that one is generated
DBT_GUIDE = ROOT / "docs/guides/dbt.md"  # a dbt project, which test_dbt_guide.py runs
FLAGS = doctest.NORMALIZE_WHITESPACE | doctest.ELLIPSIS
NOT_RUN = re.compile(r"pip install|pytest|-m benchmarks|\.ci/")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page):
    """Each block's language and code, and the text block that directly follows it, if any."""
    pattern = r"^```(python|sql|sh)\n(.*?)^```$(?:\s*^```text\n(.*?)^```$)?"
    return re.findall(pattern, page.read_text("utf-8"), re.M | re.S)


def run_shell(code, shown):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    done = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", code],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        env=os.environ | {"PATH": path},
        encoding="utf-8",
    )
    assert done.returncode == 0, f"{code}\n{done.stdout}"
    if shown:
        assert doctest.OutputChecker().check_output(shown, done.stdout, FLAGS), done.stdout


MANUAL = [
    pytest.param(page, marks=pytest.mark.slow)
    for page in PAGES[1:]
    if blocks(page) and page != DBT_GUIDE
]


@pytest.mark.parametrize("page", [PAGES[0], *MANUAL], ids=lambda page: page.name)
def test_examples_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("examples", "sql"):  # shell blocks are written for the project's folder
        Path(folder).symlink_to(ROOT / folder)
    names = {}
    runner = doctest.DocTestRunner(optionflags=FLAGS)
    # A page may set how frames print, and pl.Config undoes that for the next page.
    with duckdb.connect() as con, pl.Config():
        if any(language == "sql" for language, *_ in blocks(page)):
            const.register(con)
        for language, code, shown in blocks(page):
            if language == "sh":
                if not NOT_RUN.search(code):
                    run_shell(code, shown)
            elif language == "sql":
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


def anchors(page):
    """The anchors that GitHub gives a page's headings."""
    prose = re.sub(r"^```.*?^```$", "", page.read_text("utf-8"), flags=re.M | re.S)
    headings = re.findall(r"^#+ (.+)$", prose, re.M)
    words = [re.sub(r"[^\w -]", "", heading.lower()) for heading in headings]
    return {heading.replace(" ", "-") for heading in words}


@pytest.mark.parametrize("page", WRITTEN_PAGES, ids=lambda page: page.name)
def test_links_lead_to_headings(page):
    links = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)\)", page.read_text("utf-8"))
    broken = []
    for path, anchor in links:
        target = page.parent / (path or page.name)
        if anchor not in anchors(target):
            broken.append(f"{path}#{anchor}")
    assert broken == []
