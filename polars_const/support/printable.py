"""Users' text, made safe to print."""


def inert(text: str) -> str:
    """Text with its control characters spelt out, so that a terminal shows and never obeys them.

    >>> print(inert("a\\tb"))
    a\\tb
    """
    return "".join(map(_spelt_out, text))


def _spelt_out(character: str) -> str:
    """A printable character as it is, and any other as its escape sequence."""
    if character.isprintable():
        return character
    return character.encode("unicode_escape").decode("ascii")
