"""Refuse, on import, a release of Polars that the package was not made for.

The macros check DuckDB's release when they are installed, so that importing never loads DuckDB.
"""

import re

import polars as pl

POLARS_FLOOR = (2, 2, 0)  # the earliest release that works
POLARS_CAP = (3,)  # the first release that may not
POLARS = f"polars>={'.'.join(map(str, POLARS_FLOOR))},<{POLARS_CAP[0]}"  # as pip takes it

_installed = tuple(map(int, re.findall(r"\d+", pl.__version__)))
if not POLARS_FLOOR <= _installed < POLARS_CAP:
    advice = f'run pip install "{POLARS}"'
    raise ImportError(f"polars_const does not support Polars {pl.__version__}: {advice}")
