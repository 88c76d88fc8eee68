"""Peak memory and time on a scan of a large Parquet file, each job in its own process (Linux)."""

import argparse
import re
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow.parquet as pq

import polars_const as const
from benchmarks.harness import in_own_process

LIMIT_GB = 1.5
JOBS = {
    "fit weighted mse": lambda scan: const.fit(scan, "y", "mse", by="g", weight="w", prior=0).table,
    "fit weighted mae": lambda scan: const.fit(scan, "y", "mae", by="g", weight="w", prior=0).table,
    "fit weighted zero_one": lambda scan: (
        const.fit(scan, "k", "zero_one", by="g", weight="w", prior=0).table
    ),
    "report weighted mse": lambda scan: const.report(
        scan, "y", "mse", pred="p", by="g", weight="w"
    ),
    "report weighted mae": lambda scan: const.report(
        scan, "y", "mae", pred="p", by="g", weight="w"
    ),
}


def write(path: Path, rows: int, groups: int) -> None:
    rng = np.random.default_rng(0)

    def part(size: int):
        y = rng.lognormal(size=size)
        columns = {
            "g": rng.integers(groups, size=size),
            "y": y,
            "w": rng.uniform(0.1, 2, size),
            "p": y * rng.uniform(0, 2, size),
            "k": rng.integers(10, size=size),
        }
        return pl.DataFrame(columns).to_arrow()

    with pq.ParquetWriter(path, part(0).schema, use_dictionary=["k"]) as writer:
        for start in range(0, rows, 1_000_000):
            writer.write_table(part(min(1_000_000, rows - start)))


def run(name: str, path: Path) -> tuple[float, float]:
    """Seconds, and the peak memory of the whole process in GB. Mapped files count as disk."""
    start, peak = time.perf_counter(), 0
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(JOBS[name], pl.scan_parquet(path))
        while wait([job], timeout=0.005).not_done:
            status = Path("/proc/self/status").read_text()
            peak = max(peak, int(re.search(r"RssAnon:\s*(\d+)", status)[1]))
    job.result()
    return time.perf_counter() - start, peak * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.memory", description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="a regular expression on job names")
    parser.add_argument("--rows", type=int, default=100_000_000)
    parser.add_argument("--groups", type=int, default=50_000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "rows.parquet"
        in_own_process(write, path, options.rows, options.groups)
        print("| job | seconds | peak GB | must | met |\n| --- | --- | --- | --- | --- |")
        for name in filter(re.compile(options.pattern).search, JOBS):
            seconds, peak = in_own_process(run, name, path)
            verdict = f"{LIMIT_GB} | {str(peak < LIMIT_GB).lower()}"
            print(f"| {name} | {seconds:.1f} | {peak:.2f} | {verdict} |", flush=True)


if __name__ == "__main__":
    main()
