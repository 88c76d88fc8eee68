"""Users' text, made safe to print."""


def inert(text: str) -> str:
    """Text with its control characters spelt out, so that a terminal shows and never obeys them.

    >>> print(inert("a\\tb"))
    a\\tb
    """
    return text if text.isprintable() else "".join(map(_shown, text))


def _shown(character: str) -> str:
    return character if character.isprintable() else ascii(character)[1:-1]
