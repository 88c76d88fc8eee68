"""Cut a delimited file into blocks of whole rows, so that several threads can parse it."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from polars_const.cli.reading.files import File

BLOCK_BYTES = 4 << 20  # the most text in a block, and so the longest row
_COUNTED_BYTES = 100_000  # at a time; few enough to stay in the processor's cache
QUOTE_REMEDY = "Close the quote, pass --no-quotes if quotation marks are plain text"


@dataclass(frozen=True, kw_only=True)
class Block:
    """The text of some whole rows, the number of its first line, and how many lines it has."""

    text: memoryview
    first_line: int
    line_count: int


def cut(
    file: File, *, start: int, first_line: int, separator: str, has_quotes: bool
) -> Iterator[Block]:
    """The blocks of a file from the byte `start` on. A quote that never closes is an error."""

    def is_in_quotes(text: bytes, end: int) -> bool:
        return has_quotes and b'"' in text and _ends_in_quotes(text[:end], separator)

    with file.path.open("rb") as content:
        content.seek(start)
        while text := content.read(BLOCK_BYTES):
            is_last = len(text) < BLOCK_BYTES
            end = len(text) if is_last else _after_last_break(text, before=len(text))
            while is_in_quotes(text, end):  # leave that row to the next block
                end = _after_last_break(text, before=text.rfind(b'"', 0, end) + 1)
            if end == 0:
                where = f"{file.name}, line {first_line}"
                cause = "never closes" if is_last else f"runs on for {BLOCK_BYTES:,} bytes"
                subject = "a quote opens and" if is_in_quotes(text, len(text)) else "the row"
                remedy = f"{QUOTE_REMEDY}, or check that the file is whole"
                raise ValueError(f"{where}: {subject} {cause}. {remedy}")
            line_count = _count_lines(text, end)
            yield Block(text=memoryview(text)[:end], first_line=first_line, line_count=line_count)
            first_line += line_count
            start += end
            content.seek(start)


def _after_last_break(text: bytes, *, before: int) -> int:
    """The index after the last line break before an index, or 0 if there is none."""
    line_feed = text.rfind(b"\n", 0, before)
    carriage_return = text.rfind(b"\r", line_feed + 1, before - 1)  # a last CR may have an LF next
    return max(line_feed, carriage_return) + 1


def _ends_in_quotes(text: bytes, separator: str) -> bool:
    """Whether text that starts with a row ends inside a quoted field.

    Two quotes together change nothing. A single quote where a field could start opens a field, or
    closes the one that is open. After any other single quote, no field is open: it has closed one,
    or it is plain text. So only the quotes after the last such one need counting.

    >>> _ends_in_quotes(b'5" nail,"a,', ","), _ends_in_quotes(b'5" nail,"a,"', ",")
    (True, False)
    """
    text = text.replace(b'""', b"")
    before_field = (b"", b"\n", b"\r", separator.encode())
    is_open = False
    quote = text.rfind(b'"')
    while quote >= 0 and text[max(quote - 1, 0) : quote] in before_field:
        is_open = not is_open
        quote = text.rfind(b'"', 0, quote)
    return is_open


def _count_lines(text: bytes, end: int) -> int:
    """The number of lines up to an index. A line ends with LF, CR or both, or with the text."""
    codes = np.frombuffer(text, np.uint8, end)  # NumPy counts five times as fast as `bytes`
    has_returns = b"\r" in text
    lines = 1  # the last one, which ends with the last byte
    for start in range(0, end, _COUNTED_BYTES):
        piece = codes[start : start + _COUNTED_BYTES + 1]
        is_line_feed = piece == ord("\n")
        ends_line = is_line_feed[:-1]
        if has_returns:
            is_return = piece[:-1] == ord("\r")
            ends_line = ends_line | (is_return & ~is_line_feed[1:])
        lines += int(np.count_nonzero(ends_line))
    return lines
