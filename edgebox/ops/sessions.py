"""The sessions behind the functions: built once, and kept in bounded caches."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, TypeVar

from edgebox.errors import EdgeboxError
from edgebox.runtime import Session

_Prepared = TypeVar("_Prepared")
_CACHE_SIZE = 32
_CALLS_TO_REPAY_A_SESSION = 400


def _build(model: str, provider: str, shapes: tuple[tuple[str, int], ...] = ()) -> Session:
    # One thread each: tiles spread the work better than ONNX Runtime's pool, which a fork would lose.
    return Session(model, provider, threads=1, shapes=dict(shapes), cuda_graph=True)


_cached = lru_cache(maxsize=_CACHE_SIZE)(_build)


def session_for(model: str, provider: str, **shapes: int) -> Session:
    """The shipped `model` on `provider`, with the named axes fixed."""
    if not isinstance(provider, str):
        raise EdgeboxError(f"provider is {provider!r}; expected a name such as 'cpu' or 'cuda'")
    return _cached(model, provider, tuple(shapes.items()))


@dataclass
class _Use:
    session: Session
    calls: int = 0


@lru_cache(maxsize=_CACHE_SIZE // 2)
def _use(session: Session, *sizes: int) -> _Use:
    return _Use(session)


def planned_for(session: Session, *sizes: int) -> Session:
    """`session`, or a twin of it that has seen only these sizes, once they have come back often.

    ONNX Runtime plans a run's memory once for each shape, which saves a tenth of the time. But it
    files plans under the XOR of all input sizes, so with two inputs of one shape only the first size
    that a session meets ever has a plan.
    """
    use = _use(session, *sizes)
    use.calls += 1
    if use.calls == _CALLS_TO_REPAY_A_SESSION and session.provider == "cpu":
        use.session = _build(session.name, session.provider)
    return use.session


def remembered(prepare: Callable[..., _Prepared]) -> Callable[..., _Prepared]:
    """Cache `prepare`, so that a training loop has its settings checked and converted only once."""
    cached = lru_cache(maxsize=_CACHE_SIZE, typed=True)(prepare)

    def recall(*settings: Any) -> _Prepared:
        try:
            return cached(*settings)
        except TypeError:  # A list or an array cannot be a key.
            return prepare(*settings)

    return recall
