"""First use: `python -m benchmarks.startup` times the import, and the first call of a process.

Small tables are interpreted. Large ones compile their kernels on a new machine, and load them from
the cache in a later process.
"""

import os
import subprocess
import sys
import tempfile

TIMED = (
    "import time\n{setup}\nstart = time.perf_counter()\n{code}\nprint(time.perf_counter() - start)"
)
FRAME = """
import polars as pl, polars_const as const
row = pl.int_range({rows})
df = pl.select(y=row.hash(1) / 2**64, g=row.hash(2) % 20, label=row.hash(3) % 5)"""
SMALL, LARGE = 1_000, 1_000_000
QUERIES = (
    "const.best_by(df, 'y', 'mse', by='g')",
    "const.best_by(df, 'y', 'mae', by='g')",
    "const.report(df, 'y', 'mse', by='g')",
    "const.report(df, 'y', 'mae', by='g')",
)
OTHERS = (
    "df.select(const.best('y', 'mse'))",
    "df.select(const.best('y', 'mae'))",
    "df.select(const.best('y', 'huber', delta=1))",
    "df.select(const.best('y', 'lp', p=1.5))",
    "df.select(const.best('label', 'accuracy'))",
    "const.report(df, 'y', 'poisson', by='g')",
    "const.report(df, 'y', 'huber', by='g', delta=1)",
    "const.report(df, 'label', 'accuracy', by='g')",
)


def in_new_process(setup: str, code: str, **environment: str) -> float:
    command = [sys.executable, "-c", TIMED.format(setup=setup, code=code)]
    return float(subprocess.check_output(command, env=os.environ | environment))


def on_new_machine(rows: int, code: str, runs: int) -> list[float]:
    """The seconds of a call in each of several processes, which start with no cache."""
    with tempfile.TemporaryDirectory() as cache:
        setup = FRAME.format(rows=rows)
        return [in_new_process(setup, code, NUMBA_CACHE_DIR=cache) for _ in range(runs)]


def main() -> None:
    polars = min(in_new_process("", "import polars") for _ in range(5))
    ours = min(in_new_process("import polars", "import polars_const") for _ in range(5))
    print(f"import polars: {1000 * polars:.0f} ms; polars_const adds {ours / polars:.0%}")
    for code in (*QUERIES, *OTHERS):
        first = min(on_new_machine(SMALL, code, 1)[0] for _ in range(5))
        print(f"{code}, {SMALL:,} rows: {first:.2f} s, {first / polars:.1f} x import polars")
    for code in QUERIES:
        first, later = on_new_machine(LARGE, code, 2)
        print(f"{code}, {LARGE:,} rows: {first:.2f} s on a new machine, then {later:.2f} s")


if __name__ == "__main__":
    main()
