"""Solvers that take every group of an aggregation in one call. They load on first use."""
