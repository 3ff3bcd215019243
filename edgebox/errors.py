"""What edgebox raises and warns with."""


class EdgeboxError(ValueError):
    """Bad input or an unavailable provider. The message names the cause; commands exit 2."""


class CheckFailed(EdgeboxError):
    """A model or result did not pass a check that the user asked for; commands exit 1."""


class EdgeboxWarning(UserWarning):
    """The result is right, but the input holds something its owner will want to know about."""
