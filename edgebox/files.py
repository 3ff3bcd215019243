"""Where edgebox keeps files, and writing them so that an interruption never leaves half of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from edgebox.errors import EdgeboxError

StrPath = str | os.PathLike[str]


@contextmanager
def atomic_write(path: StrPath) -> Iterator[BinaryIO]:
    """Yield a file that replaces `path` only once the block has finished, creating its folder."""
    target = Path(path).resolve()
    if target.exists() and not target.is_file():
        raise EdgeboxError(f"cannot write {path}: it is not a regular file")
    draft = target.with_name(f".edgebox-{os.urandom(6).hex()}.part")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("xb") as file:
                if target.exists():
                    draft.chmod(target.stat().st_mode)
                yield file
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise EdgeboxError(f"cannot write {path}: {error.strerror or error}") from error


def write_bytes(path: StrPath, content: bytes) -> None:
    with atomic_write(path) as file:
        file.write(content)


def cache_folder(kind: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edgebox" / kind
