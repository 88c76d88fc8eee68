"""Check both engines against an independent, exact reference."""

from polars_const.validation.check import cross_check
from polars_const.validation.hard_cases import check_hard_cases

__all__ = ["check_hard_cases", "cross_check"]
