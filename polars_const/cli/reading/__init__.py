"""The user's files as frames, with no line lost unseen and no value guessed."""

from polars_const.cli.reading.dialect import Dialect, InputFormat, Role
from polars_const.cli.reading.files import find
from polars_const.cli.reading.matching import align
from polars_const.cli.reading.source import Frame, Source, opened

__all__ = ["Dialect", "Frame", "InputFormat", "Role", "Source", "align", "find", "opened"]
