"""Time each feature beside its fastest peer and beside grouping alone, worst first."""

import argparse
import importlib
import re
import sys
from pathlib import Path

import polars as pl

from benchmarks.harness import Case, Settings, in_turn


def measure(case: Case) -> dict[str, object]:
    jobs = case.prepare()
    jobs.ours()  # compiles kernels and fills caches
    ours, peer, grouping, planning = in_turn(jobs.ours, jobs.peer, jobs.grouping, jobs.planning)
    peer = jobs.peer_seconds() if jobs.peer_seconds else peer
    ours -= planning or 0
    limits = [
        ratio * base + case.allowance
        for ratio, base in ((case.must, peer), (case.cap, grouping))
        if ratio and base
    ]
    used = ours / min(limits) if limits else None
    return {
        "case": case.name,
        "ms": 1000 * ours,
        "peer": case.peer,
        "peer ms": peer and 1000 * peer,
        "x peer": peer and ours / peer,
        "must": case.must,
        "aim": case.aim,
        "x grouping": grouping and ours / grouping,
        "of limit": used,
        "met": used and used <= 1,
    }


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression on case names")
    parser.add_argument("--wide", action="store_true", help="add every loss, verb and data shape")
    parser.add_argument("--rows", type=int, default=2_000_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    settings = Settings(options.rows, options.seed)

    results = []
    for path in sorted(Path(__file__).parent.glob("[a-z]*.py")):
        module = importlib.import_module(f"benchmarks.{path.stem}")
        for case in module.cases(settings) if hasattr(module, "cases") else ():
            if re.search(options.pattern, case.name) and (options.wide or not case.wide):
                results.append(measure(case))
                print(f"{case.name}: {results[-1]['ms']:.1f} ms", file=sys.stderr)
    if not results:
        parser.error(f"no case matches {options.pattern!r}")

    worst_first = pl.DataFrame(results, infer_schema_length=None).sort(
        "of limit", "x peer", descending=True, nulls_last=True
    )
    shown = worst_first.with_columns(pl.col(pl.Float64).round_sig_figs(3)).cast(pl.String)
    for line in (shown.columns, ["---"] * shown.width, *shown.fill_null("").rows()):
        print("|", " | ".join(line), "|")


if __name__ == "__main__":
    main()
