"""Suggest what a mistyped name may have meant."""

import difflib
from collections.abc import Iterable


def nearest(name: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown name, if a known name is like it; else "".

    >>> nearest("Dealy", ["delay", "route"])
    ". Did you mean 'delay'?"
    """
    by_lower_case = {choice.casefold(): choice for choice in known}
    matches = difflib.get_close_matches(str(name).casefold(), by_lower_case, n=1)
    if not matches:
        return ""
    return f". Did you mean {by_lower_case[matches[0]]!r}?"
