"""Users' text, made safe to print."""


def inert(text: str) -> str:
    """Text with its control characters spelt out, so that a terminal shows and never obeys them.

    >>> print(inert("a\\tb"))
    a\\tb
    """
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)
