"""`sql`: the script that installs or removes the DuckDB macros."""

from polars_const.cli.declaring import Usage
from polars_const.cli.options import Options
from polars_const.cli.program import command
from polars_const.cli.writing.results import write_text


@command(Usage(optional=["temp", "remove"]), reads_rows=False)
def sql(options: Options) -> None:
    """Print the SQL script that installs the DuckDB macros.

    \b
    polars-const sql | duckdb my.db
    """
    from polars_const.macros.install import removal_script, script

    if options.temp and options.remove:
        raise ValueError("give --temp or --remove, not both: temporary macros go by themselves")
    text = removal_script() if options.remove else script(temp=options.temp)
    write_text([text, "\n"], path=None)
