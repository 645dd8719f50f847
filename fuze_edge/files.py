"""Reading and writing users' files, with failures reported as refusals."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fuze_edge.errors import FuzeError

PathLike = str | os.PathLike[str]


def read_file(path: PathLike, limit: int = -1) -> bytes:
    try:
        with Path(path).open("rb") as file:
            return file.read(limit)
    except OSError as error:
        raise FuzeError(f"cannot read {path}: {error.strerror}") from error


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yields a draft to write; `path` then holds all of it or, after any failure, what it held."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".{os.urandom(6).hex()}.draft{target.suffix}"
    try:
        try:
            draft.touch(mode=target.stat().st_mode & 0o666 | 0o200 if target.exists() else 0o666)
            yield draft
            _sync(draft)
            draft.replace(target)
            _sync(target.parent)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise FuzeError(f"cannot write {path}: {error.strerror or error}") from error


def write_file(path: PathLike, content: bytes) -> None:
    """Replaces `path` atomically and durably."""
    with replacing(path) as draft:
        draft.write_bytes(content)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
