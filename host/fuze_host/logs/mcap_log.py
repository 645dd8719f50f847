"""MCAP files of ROS 2 or JSON messages, whose topics are joined into one row a tick.

Each message on the observation's first topic is a tick. The observation's other topics, and the
flags, give their latest values. A target answers the last tick at or before it.
"""

import functools
import itertools
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from mcap.reader import NonSeekingReader, SeekingReader
from mcap_ros2.decoder import DecoderFactory
from numpy.typing import NDArray

from fuze_edge.errors import FuzeError
from fuze_host.logs.source import (
    MAX_WIDTH,
    Block,
    Chooser,
    Columns,
    Field,
    block_rows,
    episode_number,
)

Keys = tuple[str | int, ...]
_NUMBER = (int, float, type(None))


class _Message(NamedTuple):
    topic: str
    time: int
    is_json: bool
    decode: Callable[[], Any]
    progress: float


@contextmanager
def _refusing_damage(what: object) -> Iterator[None]:
    try:
        yield
    except (FuzeError, OSError):
        raise
    except Exception as error:  # the libraries pass on whatever their own parsers raise
        raise FuzeError(
            f"cannot read {what} ({str(error) or type(error).__name__}): if the recording was "
            "cut short, `mcap recover` repairs it"
        ) from error


def _decode(ros: Any, schema: Any, channel: Any, data: bytes) -> Any:
    with _refusing_damage(f"a message on {channel.topic}"):
        if channel.message_encoding == "json":
            return json.loads(data)
        decoder = ros.decoder_for(channel.message_encoding, schema)
        return decoder(data) if decoder else None


def _messages(paths: Sequence[Path], topics: set[str] | None = None) -> Iterator[_Message]:
    """The messages that can be decoded, in time order where the file has an index."""
    for done, path in enumerate(paths):
        with path.open("rb") as file, _refusing_damage(f"{path} as MCAP"):
            size, ros = path.stat().st_size, DecoderFactory()
            indexed = SeekingReader(file, validate_crcs=True)
            summary = indexed.get_summary()
            if summary and summary.chunk_indexes:
                # In any other order, this reader unpacks every chunk before the first message.
                stream = indexed.iter_messages(topics, log_time_order=True)
            else:  # sorting would take the whole file into memory
                file.seek(0)
                reader = NonSeekingReader(file, validate_crcs=True)
                stream = reader.iter_messages(topics, log_time_order=False)
            for schema, channel, message in stream:
                is_json = channel.message_encoding == "json"
                if is_json or (channel.message_encoding == "cdr" and schema):
                    decode = functools.partial(_decode, ros, schema, channel, message.data)
                    progress = (done + file.tell() / size) / len(paths)
                    yield _Message(channel.topic, message.log_time, is_json, decode, progress)


def _members(value: Any) -> dict[str, Any]:
    if isinstance(value, dict):
        return value
    return {name: getattr(value, name) for name in getattr(value, "__slots__", ())}


def _joint_names(members: dict[str, Any], width: int) -> tuple[str, ...]:
    """As in sensor_msgs/JointState, where `name` says which joint each element is."""
    names = members.get("name")
    is_list = isinstance(names, list) and len(names) == width
    return tuple(map(str, names or ())) if is_list else ()


def _leaves(
    value: Any, keys: Keys = (), siblings: dict[str, Any] | None = None
) -> Iterator[tuple[Keys, int | None, tuple[str, ...]]]:
    """The keys, width and labels of each scalar and each list of numbers in a message."""
    if isinstance(value, int | float | str):
        yield keys, None, ()
    elif isinstance(value, list | tuple):
        if 0 < len(value) <= MAX_WIDTH and isinstance(value[0], _NUMBER):
            yield keys, len(value), _joint_names(siblings or {}, len(value))
        elif len(value) <= 64 and not any(isinstance(item, str) for item in value):
            for index, item in enumerate(value):
                yield from _leaves(item, (*keys, index))
    else:
        members = _members(value)
        for name, member in members.items():
            yield from _leaves(member, (*keys, name), members)


def _discover(paths: Sequence[Path]) -> dict[tuple[str, Keys], Field]:
    """A ROS topic has one shape, so one message tells it. A JSON key may first appear anywhere."""
    fields: dict[tuple[str, Keys], Field] = {}
    settled = set()
    for message in _messages(paths):
        if message.topic in settled:
            continue
        for keys, width, labels in _leaves(message.decode()):
            if not message.is_json and "layout" not in keys and "header" not in keys:
                settled.add(message.topic)
            if (message.topic, keys) not in fields:
                inner = ".".join(map(str, keys))
                name = f"{message.topic}.{inner}".rstrip(".")
                short = message.topic.rpartition("/")[2]
                # A std_msgs message is known by its topic, and a JSON member by its key too.
                aliases = [message.topic, short] if inner in ("", "data") else [f"{short}.{inner}"]
                aliases += [inner] if message.is_json and inner else []
                fields[message.topic, keys] = Field(name, width, labels, tuple(aliases))
    return fields


def _read_field(content: Any, keys: Keys, field: Field, is_episode: bool) -> NDArray[np.float64]:
    """Raises ValueError or TypeError if the message does not hold numbers of the field's shape."""
    parent = None
    for key in keys:
        parent = content
        if isinstance(key, int):
            content = content[key] if content and key < len(content) else None
        else:
            content = content.get(key) if isinstance(content, dict) else getattr(content, key, None)
    if is_episode and isinstance(content, str):
        content = episode_number(content)
    values = np.array(content, dtype=np.float64, ndmin=1)
    width = field.width or 1
    if content is None or not values.size:
        return np.full(width, np.nan)
    if field.labels and (names := _joint_names(_members(parent), len(values))):
        by_name = dict(zip(names, values, strict=True))
        return np.array([by_name.get(label, np.nan) for label in field.labels])
    if values.shape != (width,):
        raise ValueError(f"it has {values.size} numbers, but earlier ones have {width}")
    return values


def _instants(messages: Iterator[_Message]) -> Iterator[list[_Message]]:
    """Messages logged at the same time count as one, whichever was written first."""
    group: list[_Message] = []
    for message in messages:
        if group and (
            message.time != group[0].time or any(m.topic == message.topic for m in group)
        ):
            yield group
            group = []
        group.append(message)
    if group:
        yield group


def _ticks(
    log: Path, paths: Sequence[Path], fields: dict[tuple[str, Keys], Field], columns: Columns
) -> Iterator[tuple[NDArray[np.float64], int, float]]:
    flat, places = columns.flat(), list(fields)
    edges = np.cumsum([len(part) for part in columns[:6]])
    answer, intervention = slice(edges[0], edges[2]), slice(edges[2], edges[3])
    firsts, lasts = slice(edges[3], edges[4]), slice(edges[4], edges[5])
    readers: dict[str, list[tuple[int, list[int], list[int]]]] = {}
    for index in dict.fromkeys(column.field for column in flat):
        slots = [slot for slot, column in enumerate(flat) if column.field == index]
        elements = [flat[slot].element for slot in slots]
        readers.setdefault(places[index][0], []).append((index, slots, elements))
    episodes = {column.field for column in columns.episodes}
    clock = places[flat[0].field][0]
    unheard = {places[column.field][0] for column in columns.observations}

    latest = np.full(len(flat), np.nan)
    row, time, progress = None, 0, 0.0
    for instant in _instants(_messages(paths, set(readers))):
        is_tick = any(message.topic == clock for message in instant)
        if is_tick and row is not None:
            yield row, time, progress
            # An operator's commands may come slower than ticks, and hold while they are in control.
            if not (latest[intervention] == 1).any():
                latest[answer] = np.nan
            latest[lasts] = np.nan
        for message in instant:
            content = message.decode()
            unheard.discard(message.topic)
            for index, slots, elements in readers[message.topic]:
                field = fields[places[index]]
                try:
                    values = _read_field(content, places[index][1], field, index in episodes)
                except (ValueError, TypeError, OverflowError, KeyError) as error:
                    raise FuzeError(
                        f"{log}, log time {message.time}: cannot read {field.name!r}: {error}"
                    ) from error
                latest[slots] = values[elements]
        if is_tick and not unheard:
            row, time, progress = latest.copy(), instant[0].time, instant[0].progress
            latest[firsts] = np.nan
        elif row is None:
            latest[answer] = np.nan
        else:
            # Targets, their flag and "done" answer the tick before; "reset" awaits the next.
            row[answer], row[lasts] = latest[answer], latest[lasts]
            row[intervention] = latest[intervention]
    if row is not None:
        yield row, time, 1.0


def read_mcap(log: Path, paths: Sequence[Path], choose: Chooser) -> Iterator[Block]:
    fields = _discover(paths)
    if not fields:
        raise FuzeError(f"{log} has no JSON messages, and no ROS 2 messages with ros2msg schemas")
    columns = choose(list(fields.values()))
    ticks = _ticks(log, paths, fields, columns)
    while batch := list(itertools.islice(ticks, block_rows(len(columns.flat())))):
        rows, times, progress = zip(*batch, strict=True)
        yield Block(columns, np.array(rows), f"{log}, log time", times, progress[-1])
