"""Refuse, on import, a release of Polars that the package was not made for.

The macros check DuckDB's release when they are installed, so that importing never loads it.
"""

import re

import polars as pl

POLARS_FLOOR, POLARS_CAP = (2, 2, 0), (3,)
POLARS = f"polars>={'.'.join(map(str, POLARS_FLOOR))},<{POLARS_CAP[0]}"

if not POLARS_FLOOR <= tuple(map(int, re.findall(r"\d+", pl.__version__))) < POLARS_CAP:
    way_on = f'run pip install "{POLARS}"'
    raise ImportError(f"polars_const does not support Polars {pl.__version__}: {way_on}")
