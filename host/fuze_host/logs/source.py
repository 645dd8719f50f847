"""What every log format gives: named fields, and blocks of numbers from the chosen columns."""

import itertools
import zlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# Numbers in a block: enough to hide Python's overhead, and few enough to stay in cache.
BLOCK_NUMBERS = 1 << 17
# A wider field, such as a camera image, cannot be part of an observation.
MAX_WIDTH = 32768


@dataclass(frozen=True)
class Field:
    """A scalar, or a vector of `width` elements, which `labels` may name."""

    name: str
    width: int | None = None
    labels: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()


class Column(NamedTuple):
    field: int  # its place among the source's fields
    element: int
    name: str


class Columns(NamedTuple):
    """The columns to read. A block holds them in this order."""

    observations: Sequence[Column]
    targets: Sequence[Column]
    masks: Sequence[Column]
    interventions: Sequence[Column]
    firsts: Sequence[Column]
    lasts: Sequence[Column]
    episodes: Sequence[Column]
    taught: Sequence[int]  # the action that each target column is for

    def flat(self) -> list[Column]:
        return [*self.observations, *self.targets, *self.switches(), *self.episodes]

    def switches(self) -> list[Column]:
        return [*self.masks, *self.interventions, *self.firsts, *self.lasts]


class Block(NamedTuple):
    columns: Columns
    values: NDArray[np.float64]  # NaN where a cell is empty
    counted_in: str  # with a row's entry in `numbers`, its place: "walk.csv, line" 12
    numbers: Sequence[int]
    progress: float


# Picks columns from fields, or raises FuzeError.
Chooser = Callable[[Sequence[Field]], Columns]


def block_rows(width: int) -> int:
    return max(1, BLOCK_NUMBERS // max(width, 16))


def episode_number(name: str) -> float:
    """A number that changes when the episode's name does."""
    try:
        return float(name)
    except ValueError:
        return float(zlib.crc32(name.strip().encode(errors="replace")))


def gather(columns: Sequence[Column], fields: Mapping[int, NDArray[Any]]) -> NDArray[np.float64]:
    """Lays columns side by side, from each field's [row, element] array."""
    parts = [
        fields[field][:, [column.element for column in run]]
        for field, run in itertools.groupby(columns, key=lambda column: column.field)
    ]
    return np.concatenate(parts, axis=1, dtype=np.float64)
