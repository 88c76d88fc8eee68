"""First use: `python -m benchmarks.startup` times the import and each kernel's compilation."""

import os
import subprocess
import sys
import tempfile

TIMED = (
    "import time\n{setup}\nstart = time.perf_counter()\n{code}\nprint(time.perf_counter() - start)"
)
FRAME = (
    "import polars as pl, polars_const as const; df = pl.DataFrame({'y': [0.5, 0, 1, 1], 'g': 1})"
)
QUERIES = (
    "best_by(df, 'y', 'mse', by='g')",
    "best_by(df, 'y', 'mae', by='g')",
    "report(df, 'y', 'mse', by='g')",
    "report(df, 'y', 'mae', by='g')",
)
VERBS = (
    "best('y', 'mse')",
    "best('y', 'mae')",
    "best('y', 'huber', delta=1)",
    "best('y', 'log_cosh')",
    "best('y', 'lp', p=1.5)",
    "best('y', 'accuracy')",
    "intercept('y', 'log_loss', offset='y')",
)


def in_new_process(setup: str, code: str, **environment: str) -> float:
    command = [sys.executable, "-c", TIMED.format(setup=setup, code=code)]
    return float(subprocess.check_output(command, env=os.environ | environment))


def main() -> None:
    polars = min(in_new_process("", "import polars") for _ in range(5))
    ours = min(in_new_process("import polars", "import polars_const") for _ in range(5))
    print(f"import polars: {1000 * polars:.0f} ms; polars_const adds {ours / polars:.0%}")
    for call in (*VERBS, *QUERIES):
        with tempfile.TemporaryDirectory() as cache:
            code = f"df.select(const.{call})" if call in VERBS else f"const.{call}"
            first, later = (in_new_process(FRAME, code, NUMBA_CACHE_DIR=cache) for _ in range(2))
        print(f"{call}: {first:.2f} s on a new machine, {later:.2f} s in a later process")


if __name__ == "__main__":
    main()
