"""The user's files as scans, with no line lost unseen and no value guessed.

A column is read in two ways. One that a command *uses* has a `Role`, which says what its text must
mean. One that `predict` *carries* to its output is never interpreted.

1. `files.py` finds the files, and `source.py` stacks their columns by name.
2. A library parses each file: `typed.py` for Parquet and Arrow; `delimited.py`, `records.py` and
   `workbook.py` for CSV, JSON and xlsx, whose cells `text.py` checks and copies to disk.
3. `matching.py` settles what keys, labels and times mean, for all the tables of a command together.
"""
