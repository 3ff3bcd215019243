"""A JSON file decoded into typed records, with errors that name the line."""

import codecs
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np

from edgebox.datasets import limits
from edgebox.datasets.sources import decode, place, quote, read_bytes
from edgebox.errors import EdgeboxError

T = TypeVar("T")
_RECORD_PATH = re.compile(r"`\$(?:\.(\w+))?\[(\d+)\]")
_BYTE = re.compile(r" \(byte (\d+)\)")


@dataclass(frozen=True)
class JsonFile:
    path: Path
    content: bytes

    @classmethod
    def read(cls, path: Path) -> "JsonFile":
        return cls(path, read_bytes(path, limits.JSON_BYTES).removeprefix(codecs.BOM_UTF8))

    @property
    def is_list(self) -> bool:
        return re.match(rb"\s*\[", self.content) is not None

    def decode(self, kind: type[T]) -> T:
        """The whole file as `kind`; numbers may be written as strings."""
        try:
            try:
                return msgspec.json.decode(self.content, type=kind, strict=False)
            except msgspec.ValidationError as error:
                record = _RECORD_PATH.search(str(error))
                where = self.where(record[1], int(record[2])) if record else self.path
                raise EdgeboxError(f"{where}: {error}") from error
        except RecursionError:
            raise EdgeboxError(f"{self.path} is nested deeper than Python's recursion limit") from None
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            decode(self.path, self.content)
            raise self._malformed(str(error)) from error

    def where(self, key: str | None, index: int) -> str:
        """The place of a record: item `index` of the list under `key`, or of the file's own list."""
        try:
            records: Any = self.content
            if key is not None:
                records = msgspec.json.decode(records, type=dict[str, msgspec.Raw])[key]
            record = msgspec.json.decode(records, type=list[msgspec.Raw])[index]
        except (msgspec.DecodeError, UnicodeDecodeError, LookupError):  # A second fault, further on.
            return f"{self.path}, {key or 'record'} [{index}]"
        # A Raw is a view of the content, so its address gives its offset.
        start, origin = (np.frombuffer(buffer, np.uint8).ctypes.data for buffer in (record, self.content))
        return f"{self._line(start - origin)}, {key or 'record'} [{index}]"

    def _line(self, offset: int) -> str:
        return place(self.path, self.content.count(b"\n", 0, offset) + 1)

    def _malformed(self, problem: str) -> EdgeboxError:
        if not self.content.strip():
            return EdgeboxError(f"{self.path} is empty; for no detections, write []")
        byte = _BYTE.search(problem)
        offset = int(byte[1]) if byte else len(self.content)
        near = self.content[max(offset - 30, 0) : offset + 20].decode(errors="replace")
        return EdgeboxError(
            f"{self._line(offset)}: {_BYTE.sub('', problem)}, near {quote(' '.join(near.split()))}"
        )
