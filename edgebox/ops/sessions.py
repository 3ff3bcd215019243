"""The sessions behind the functions: built once, and kept in a bounded cache."""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

from edgebox.errors import EdgeboxError
from edgebox.runtime import Session

_Prepared = TypeVar("_Prepared")
_CACHE_SIZE = 32


@lru_cache(maxsize=_CACHE_SIZE)
def _cached(model: str, provider: str, shapes: tuple[tuple[str, int], ...]) -> Session:
    # One thread each: tiles spread the work better than ONNX Runtime's pool, which a fork would lose.
    return Session(model, provider, threads=1, shapes=dict(shapes))


def session_for(model: str, provider: str, **shapes: int) -> Session:
    """The shipped `model` on `provider`, with the named axes fixed."""
    if not isinstance(provider, str):
        raise EdgeboxError(f"provider is {provider!r}; expected a name such as 'cpu' or 'cuda'")
    return _cached(model, provider, tuple(shapes.items()))


def remembered(prepare: Callable[..., _Prepared]) -> Callable[..., _Prepared]:
    """Cache `prepare`, so that a training loop has its settings checked and converted only once."""
    cached = lru_cache(maxsize=_CACHE_SIZE, typed=True)(prepare)

    def recall(*settings: Any) -> _Prepared:
        try:
            return cached(*settings)
        except TypeError:  # A list or an array cannot be a key.
            return prepare(*settings)

    return recall
