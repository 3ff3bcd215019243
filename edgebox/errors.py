"""What edgebox raises and warns with."""

from collections.abc import Iterable


class EdgeboxError(ValueError):
    """Bad input or an unavailable provider. The message names the cause; commands exit 2."""


class CheckFailed(EdgeboxError):
    """A model or result did not pass a check that the user asked for; commands exit 1."""


class EdgeboxWarning(UserWarning):
    """The result is right, but the input holds something its owner will want to know about."""


def did_you_mean(word: str, known: Iterable[str]) -> str:
    """The end of a message that offers the close matches, or nothing."""
    import difflib

    close = difflib.get_close_matches(word, known, n=3)
    return f"; did you mean {' or '.join(close)}?" if close else ""
