"""The DuckDB macros: building them, installing them, and their way to the solvers."""
