"""Read a report: its intervals at any level, and its pooled rows."""

from dataclasses import dataclass, fields

import polars as pl

from polars_const.judging.interval import Noise
from polars_const.judging.report_rows import COLUMNS
from polars_const.judging.setting import CROSSED

ROUNDING = 1e-9  # skills that differ by no more than this are equal
_NAMES = "loss", "model", "baseline", "constants"
_BY_LEVEL = "coverage", "coverage_goal"  # the columns that are lists for a set of quantiles


@dataclass(frozen=True, kw_only=True)
class Pooled:
    """The pooled row of one model against one baseline: some columns of `with_intervals`."""

    match: int
    model: str
    loss: str
    baseline: str
    constants: str
    hurdle: str
    out_of_fold: bool
    rows: int
    clusters: int
    periods: int | None
    window: float | None
    baseline_score: float | None
    skill: float | None
    skill_lower: float | None
    skill_upper: float | None
    no_interval: str | None
    constant_skill: float | None
    global_skill: float | None
    hurdle_skill: float | None
    hurdle_lower: float | None
    hurdle_upper: float | None
    hurdle_hindsight: float | None
    fixed_prediction: bool
    actual: float | None
    predicted: float | None
    coverage: list[float] | None
    coverage_goal: list[float] | None
    bias: str | None
    fitted_rows: float | None
    predicted_share: float | None
    skipped_rows: int
    fallback_rows: int
    stand_in_rows: int
    infinite_rows: int
    missing_rows: int
    unknown_segments: str | None
    ruled_out: str | None
    ignores_exposure: bool

    @property
    def has_several_keys(self) -> bool:
        """Whether the constants are per more than one key."""
        return ", " in self.constants

    @property
    def is_crossed(self) -> bool:
        """Whether the keys of the constants cross."""
        return self.constants.startswith(CROSSED)


def pooled_rows(rows: pl.DataFrame) -> list[Pooled]:
    """Each pooled row of a report `with_intervals`."""
    names = [field.name for field in fields(Pooled)]
    return [Pooled(**row) for row in rows.filter("pooled").select(names).to_dicts()]


def noise_in(rows: pl.DataFrame, prefix: str = "") -> Noise:
    """The noise that three columns of a report hold."""
    return Noise(
        log_se=rows[f"{prefix}log_se"].to_numpy(),
        degrees=rows[f"{prefix}degrees"].to_numpy(),
        skew=rows[f"{prefix}skew"].to_numpy(),
    )


def with_intervals(report: pl.DataFrame, confidence: float) -> pl.DataFrame:
    """A report's own columns, without the keys of its segments, and with intervals at this level.

    The new column `place` numbers the rows. `match` numbers the pooled rows, and gives each segment
    the number of its own.
    """
    rows = _typed(report).with_row_index("place")
    repeat = pl.col("pooled").cum_sum().over(_NAMES).clip(1)  # where reports were concatenated
    against_baseline = noise_in(rows).interval(rows["skill"].to_numpy(), confidence)
    against_hurdle = noise_in(rows, "hurdle_").interval(rows["hurdle_skill"].to_numpy(), confidence)
    return rows.with_columns(
        match=pl.struct(*_NAMES, repeat).rank("dense"),
        skill_lower=pl.Series(against_baseline.lower, nan_to_null=True),
        skill_upper=pl.Series(against_baseline.upper, nan_to_null=True),
        hurdle_lower=pl.Series(against_hurdle.lower, nan_to_null=True),
        hurdle_upper=pl.Series(against_hurdle.upper, nan_to_null=True),
    )


def _typed(report: pl.DataFrame) -> pl.DataFrame:
    """The columns with their own types, which a report loses on its way through CSV or JSON."""
    columns = []
    for name, dtype in COLUMNS.items():
        if name not in report.columns:
            raise ValueError(f"the report has no column {name!r}; make it again with const.report")
        column = report[name]
        if column.null_count() == len(column):
            column = pl.Series(name, dtype=dtype).clear(len(column))
        columns.append(_as_lists(column) if name in _BY_LEVEL else column.cast(dtype))
    return pl.DataFrame(columns)


def _as_lists(coverage: pl.Series) -> pl.Series:
    """Each row's coverage as a list with a share for each level: from a number, a list or text."""
    if coverage.dtype == pl.String:
        coverage = coverage.str.extract_all(r"\d[\d.]*(?:e[-+]?\d+)?")
    elif coverage.dtype.is_numeric():
        coverage = coverage.reshape((-1, 1))
    return coverage.cast(pl.List(pl.Float64)).list.drop_nulls()
