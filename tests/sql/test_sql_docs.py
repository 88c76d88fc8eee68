"""The SQL page prints what the shell prints."""

import re
import subprocess
import sysconfig
from pathlib import Path

ROOT = Path(__file__).parents[2]
FILES = "".join(path.read_text() for path in sorted(ROOT.glob("sql/*.sql")))


def shell(sql, *options):
    command = [Path(sysconfig.get_path("scripts")) / "duckdb", "-bail", *options]
    return subprocess.check_output(command, input=FILES + sql, encoding="utf-8")


def test_the_page_shows_the_results():
    page = (ROOT / "docs/reference/sql.md").read_text("utf-8")
    blocks = re.findall(r"^```sql\n(.*?)^```\n```text\n(.*?)^```", page, re.M | re.S)
    assert len(blocks) == page.count("```sql")
    [dbt] = re.findall(r"^```jinja\n(.*?)^```", page, re.M | re.S)
    queries = [sql for sql, _ in blocks] + [dbt.replace("{{ ref('trips') }}", "trips") + ";"]
    *printed, failures = shell(".print NEXT\n".join(queries), "-markdown").split("NEXT\n")
    assert printed == [shown for _, shown in blocks]
    assert "a claim takes 20 rows" in failures
