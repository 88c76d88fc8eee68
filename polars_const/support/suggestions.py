"""Suggest what a mistyped name may have meant."""

import difflib
from collections.abc import Iterable


def nearest(name: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown name, if a known one is like it.

    >>> nearest("Dealy", ["delay", "route"])
    ". Did you mean 'delay'?"
    """
    folded = {choice.casefold(): choice for choice in known}
    close = difflib.get_close_matches(str(name).casefold(), folded, 1)
    return f". Did you mean {folded[close[0]]!r}?" if close else ""
