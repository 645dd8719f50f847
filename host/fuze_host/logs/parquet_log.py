"""Parquet files, and LeRobot datasets (v2 and v3), which are folders of them."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from fuze_edge.errors import FuzeError
from fuze_edge.files import read_file
from fuze_host.logs.source import (
    MAX_WIDTH,
    Block,
    Chooser,
    Field,
    block_rows,
    episode_number,
    gather,
)


def _open(path: Path) -> Any:
    # Without these, pyarrow holds a whole row group in memory, and one may be the whole file.
    return pq.ParquetFile(path, buffer_size=1 << 16, pre_buffer=False)


def _batches(file: Any, names: Sequence[str], rows: int) -> Iterator[Any]:
    # One reader for the whole file keeps its buffers until the end.
    for group in range(file.num_row_groups):
        yield from file.iter_batches(rows, [group], names, use_threads=False)


def _is_list(kind: Any) -> bool:
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def _list_width(paths: Sequence[Path], name: str) -> int:
    """The length of the first list that is not empty: early rows may have no target."""
    for path in paths:
        with _open(path) as file:
            for batch in _batches(file, [name], 256):
                if batch.num_columns and (width := pc.max(pc.list_value_length(batch[0])).as_py()):
                    lengths = pc.list_value_length(batch[0]).to_pylist()
                    return int(next(filter(None, lengths), width))
    return 0


def _labels(feature: Any, width: int) -> tuple[str, ...]:
    """LeRobot gives a feature's names as a list, or as {"motors": [...]}, or not at all."""
    names = feature.get("names") if isinstance(feature, dict) else None
    if isinstance(names, dict):
        names = [name for part in names.values() if isinstance(part, list) for name in part]
    if not isinstance(names, list) or len(set(map(str, names))) != width or len(names) != width:
        return ()
    return tuple(map(str, names))


def _fields(paths: Sequence[Path], features: dict[str, Any]) -> list[Field]:
    fields = []
    for column in pq.read_schema(paths[0]):
        kind = column.type
        if not _is_list(kind) or pa.types.is_nested(kind.value_type):
            fields.append(Field(column.name))  # if it is no number, it is refused when chosen
        else:
            width = getattr(kind, "list_size", None) or _list_width(paths, column.name)
            if width <= MAX_WIDTH:
                fields.append(Field(column.name, width, _labels(features.get(column.name), width)))
    return fields


def _floats(array: Any) -> NDArray[Any]:
    if not pa.types.is_floating(array.type):
        array = array.cast(pa.float64(), safe=False)
    return np.asarray(array.to_numpy(zero_copy_only=False))


def _matrix(array: Any, field: Field, is_episode: bool, path: Path, start: int) -> NDArray[Any]:
    if field.width is None:
        if is_episode and not pa.types.is_primitive(array.type):
            return np.array([[episode_number(str(name))] for name in array.to_pylist()])
        return _floats(array)[:, None]
    lengths = pc.list_value_length(array).fill_null(0).to_numpy()
    if (odd := np.flatnonzero((lengths != field.width) & (lengths != 0))).size:
        raise FuzeError(
            f"{path}, index {start + odd[0]}: {field.name!r} has {lengths[odd[0]]} numbers, "
            f"but {field.width} in earlier rows"
        )
    present = _floats(array.flatten()).reshape(-1, field.width)
    if len(present) == len(array):
        return present
    values = np.full((len(array), field.width), np.nan)
    values[lengths != 0] = present
    return values


def _features(folder: Path) -> dict[str, Any]:
    info = folder / "meta" / "info.json"
    if not info.is_file():
        return {}
    try:
        return dict(json.loads(read_file(info)).get("features", {}))
    except (ValueError, TypeError, AttributeError) as error:
        raise FuzeError(f"{info} is not a LeRobot dataset's description: {error}") from error


def read_parquet(log: Path, paths: Sequence[Path], choose: Chooser) -> Iterator[Block]:
    path, column = paths[0], ""
    try:
        # A dataset's data files are two folders down: data/chunk-000/file-000.parquet.
        fields = _fields(paths, _features(log if log.is_dir() else log.parent / ".." / ".."))
        columns = choose(fields)
        flat = columns.flat()
        used = {c.field: fields[c.field] for c in flat}
        episodes = {c.field for c in columns.episodes}
        step = block_rows(sum(field.width or 1 for field in used.values()))
        for done, path in enumerate(paths):
            with _open(path) as file:
                names = [field.name for field in used.values()]
                if missing := set(names) - set(file.schema_arrow.names):
                    raise FuzeError(f"{path} has no column {min(missing)!r}, unlike {paths[0]}")
                start, total = 0, file.metadata.num_rows
                for batch in _batches(file, names, step):
                    parts = {}
                    for i, field in used.items():
                        column = f"column {field.name!r} of "
                        parts[i] = _matrix(batch[field.name], field, i in episodes, path, start)
                    column, stop = "", start + batch.num_rows
                    progress = (done + stop / max(total, 1)) / len(paths)
                    yield Block(
                        columns, gather(flat, parts), f"{path}, index", range(start, stop), progress
                    )
                    start = stop
    except (pa.ArrowException, OSError, UnicodeError) as error:
        cause = str(error).partition("\n")[0]
        raise FuzeError(f"cannot read {column}{path} as parquet: {cause}") from error
