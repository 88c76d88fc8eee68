"""Whole queries: constants per group, fitted on some rows and judged on others."""
