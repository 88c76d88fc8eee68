"""`report`: judge models against held-out constants, and gate on the verdict."""

import polars as pl

import polars_const as const
from polars_const.cli import inputs, models
from polars_const.cli.declaring import Usage
from polars_const.cli.messages import say
from polars_const.cli.options import CROSSING, HOLDING_OUT, WRITING, Options
from polars_const.cli.program import FailedCheck, command
from polars_const.cli.syntax import parse_keys
from polars_const.cli.writing.attachments import save_chart, save_summary
from polars_const.cli.writing.cells import as_text

_MODELS = ("pred", "baseline", "classes", "quantiles", "positive", "missing")
_CONSTANTS = ("by", *CROSSING, "weight", "offset", "prior")
_TRAINING = ("train", "train_sheet", *HOLDING_OUT, "cutoff")
_GATE = ("min_skill", "confidence", "max_fallback", "max_losers")
_REPORT = Usage(
    required=["file", "target", "loss"],
    optional=[*_MODELS, *_CONSTANTS, *_TRAINING, "segment", *_GATE, "summary", "plot", *WRITING],
)
_FIGURES = (
    "rows",
    "score",
    "baseline_score",
    "skill",
    "skill_lower",
    "skill_upper",
    "global_skill",
)


@command(_REPORT)
def report(options: Options) -> None:
    """Say whether a model beats the best constant on new rows.

    Skill is 1 - score / baseline score: 0 is no better than the constant, and 1 is perfect.
    Without --pred, the constants per --by are compared with one global constant.

    Any option marked "Gate" turns the gate on: the exit status is 1 unless every model passes.

    \b
    polars-const report test.csv --target delay --loss mae --pred model --by route --train train.csv
    """
    destination = options.destination()
    limits = options.gate()
    _check_before_reading(options)
    table = _report(options)
    verdict = const.verdict(table, **limits)

    shown = _for_the_screen(table) if destination.format == "table" else table
    destination.write(shown, exact_columns=table.columns.index("pooled"))
    sentences = list(verdict.findings)
    if limits:
        sentences += [*verdict.outcome, *verdict.advice]
    for sentence in sentences:
        say(sentence)
    if options.summary:
        save_summary(verdict, options.summary)
    if options.plot:
        save_chart(const.plot.skill(table), options.plot)
    if limits and not verdict.passed:
        raise FailedCheck


def _check_before_reading(options: Options) -> None:
    """Refuse what needs no rows to be refused, so that a slip does not cost a long run."""
    from polars_const.judging.verdict.gate import Gate

    Gate(**options.gate())
    if options.max_losers is not None and not options.segment:
        raise ValueError("--max-losers counts the segments that lose, so it needs --segment")
    if not (options.pred or options.by or inputs.saved_baseline(options.train)):
        raise ValueError("there is nothing to compare with the constant: give --pred or --by")


def _report(options: Options) -> pl.DataFrame:
    fitting = options.fitting()
    prior = options.prior_weight()
    tables = inputs.load(options)
    label_type = tables.rows.collect_schema()[options.target]
    return const.report(
        tables.rows,
        options.target,
        train=tables.train,
        prior=prior,
        segments=parse_keys(options.segment),
        missing=options.missing,
        **models.keywords(options, label_type),
        **fitting,
    )


def _for_the_screen(table: pl.DataFrame) -> pl.DataFrame:
    """The columns of a report that fit on a screen. A pooled row's segment reads "(all)"."""
    segment_count = table.columns.index("pooled")
    columns = []
    for segment in table.get_columns()[:segment_count]:
        labels = as_text(segment).set(table["pooled"], "(all)")
        columns.append(labels.alias(segment.name))
    names = ["model", "baseline", "loss", *_FIGURES]
    if table["baseline"].n_unique() == 1:  # the verdict's sentences name it
        names.remove("baseline")
    return pl.DataFrame([*columns, *table.select(names)])
