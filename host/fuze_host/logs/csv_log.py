"""CSV logs. numpy parses the numbers; this finds the header and keeps the rows' shape honest."""

import csv
import itertools
import math
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NoReturn, TextIO

import numpy as np
from numpy.typing import NDArray

from fuze_edge.errors import FuzeError
from fuze_host.logs.source import Block, Chooser, Columns, Field, block_rows, episode_number

SEPARATORS = ",;\t| "
MAX_TITLE_LINES = 100
MAX_LINE = 1 << 24
# Stands in for a separator inside quotes. No number holds it.
_QUOTED_SEPARATOR = "\0"
_SUMMARY = re.compile(r"((grand |sub)?totals?|summe?|average|avg|mean):?", re.IGNORECASE)
_SWITCH_WORDS = {"true": 1.0, "yes": 1.0, "on": 1.0, "false": 0.0, "no": 0.0, "off": 0.0}


def _switch(cell: str) -> float:
    word = cell.strip().lower()
    return _SWITCH_WORDS[word] if word in _SWITCH_WORDS else float(word)


def _lines(file: TextIO, path: Path) -> Iterator[tuple[int, str]]:
    for number in itertools.count(1):
        line = file.readline(MAX_LINE)
        if not line:
            return
        if len(line) == MAX_LINE:
            raise FuzeError(f"{path}, line {number}: longer than {MAX_LINE:,} characters")
        yield number, line


def _cells(line: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    except csv.Error:
        return []


def _find_header(
    lines: Iterator[tuple[int, str]], path: Path, choose: Chooser
) -> tuple[str, list[str], Columns]:
    """The first line that names the columns, under whichever separator makes it do so."""
    refusal, most_names = FuzeError(f"{path} has no header row that names its columns"), 0
    for _, line in itertools.islice(lines, MAX_TITLE_LINES):
        if line.count("\0") > len(line) // 3:
            raise FuzeError(f"{path} is not UTF-8 text: save it as CSV UTF-8")
        line = line.lstrip("# ").rstrip("\n")  # numpy.savetxt writes the header as a comment
        separator = max(SEPARATORS[:-1], key=line.count)
        for candidate in dict.fromkeys([separator, *(s for s in SEPARATORS if s in line)]):
            names = [cell.strip() for cell in _cells(line, candidate)]
            count = sum(bool(re.match(r"(?!nan$)[^\W\d]|/", name)) for name in names)
            if not count:
                continue
            try:
                return candidate, names, choose([Field(name) for name in names])
            except FuzeError as error:
                if count > most_names and candidate == separator:
                    refusal, most_names = error, count
    raise refusal


class _Table:
    """The rows below the header."""

    def __init__(self, path: Path, separator: str, names: list[str], columns: Columns) -> None:
        self.path, self.separator, self.columns = path, separator, columns
        self.named = max(i for i, name in enumerate(names) if name) + 1
        self.used = [column.field for column in columns.flat()]
        self.converters: dict[int, Callable[[str], float]] = {
            **{column.field: episode_number for column in columns.episodes},
            **{column.field: _switch for column in columns.switches()},
        }
        self.decimal_mark = "." if separator == "," else None

    def refuse(self, number: int, cause: str) -> NoReturn:
        raise FuzeError(f"{self.path}, line {number}: {cause}")

    def records(self, lines: Iterator[tuple[int, str]]) -> Iterator[tuple[int, str]]:
        """Each row without quotes, and with as many cells as the header."""
        separator, blank = self.separator, self.separator + " \t\n"
        for number, line in lines:
            if line.startswith("# "):
                continue
            if '"' in line:
                line = self._unquote(number, line, lines)
            if not line.strip(blank):
                continue
            line = " ".join(line.split()) if separator == " " else line.rstrip("\n")
            cells = line.count(separator) + 1
            surplus = cells > self.named and line.split(separator, self.named)[-1].strip(blank)
            if cells < self.named or surplus:
                hint = "; decimal commas need semicolons between cells"
                hint = hint if surplus and separator == "," else ""
                self.refuse(number, f"{cells} cells, but the header has {self.named}{hint}")
            yield number, line

    def _unquote(self, number: int, line: str, lines: Iterator[tuple[int, str]]) -> str:
        continued = itertools.chain([line], (following for _, following in lines))
        reader = csv.reader(continued, delimiter=self.separator, skipinitialspace=True, strict=True)
        try:
            cells = next(reader)
        except csv.Error as error:
            self.refuse(number, f"a quote is misplaced or never closed ({error})")
        joined = self.separator.join(c.replace(self.separator, _QUOTED_SEPARATOR) for c in cells)
        return joined.replace("\n", _QUOTED_SEPARATOR)

    def parse(self, numbers: tuple[int, ...], rows: tuple[str, ...]) -> NDArray[np.float64]:
        if self.decimal_mark is None:
            self.decimal_mark = self._first_decimal_mark(rows)
        try:
            return self._numbers(rows, self.used)
        except ValueError:
            pass
        for number, row in zip(numbers, rows, strict=True):
            if not self._parses(row, self.used):
                column = next(c for c in self.columns.flat() if not self._parses(row, [c.field]))
                self._refuse_cell(number, column.name, column.field, row)
        raise AssertionError("a block fails only if one of its rows does")

    def refuse_summary(self, first: str, last: Iterable[tuple[int, str]]) -> None:
        """A spreadsheet's row of totals is all numbers, and would pass for a tick."""
        ordinary = first.split(self.separator)
        for number, row in last:
            for cell in row.split(self.separator):
                if _SUMMARY.fullmatch(cell.strip()) and cell not in ordinary:
                    self.refuse(number, f"{cell.strip()!r} marks a summary, not a tick: delete it")

    def _first_decimal_mark(self, rows: tuple[str, ...]) -> str | None:
        """A file keeps to one mark, so that 1.234 and 1,234 cannot both be taken for decimals."""
        measured = [field for field in self.used if field not in self.converters]
        for row in rows:
            if "," in row or "." in row:
                cells = row.split(self.separator)
                for field in measured:
                    if marks := re.findall("[.,]", cells[field]):
                        return str(marks[-1])
        return None

    def _numbers(self, rows: tuple[str, ...], fields: list[int]) -> NDArray[np.float64]:
        separator = self.separator
        empty, filled = separator * 2, f"{separator}nan{separator}"
        prepared = []
        for row in rows:
            # A separator at each end gives every cell, even the first and last, one on both sides.
            row = f"{separator}{row}{separator}".replace("\N{MINUS SIGN}", "-")
            if self.decimal_mark == ",":
                row = row.replace(".", _QUOTED_SEPARATOR).replace(",", ".")
            while " " in row and separator + " " in row and separator != " ":
                row = row.replace(separator + " ", separator)
            if empty in row:
                row = row.replace(empty, filled).replace(empty, filled)
            prepared.append(row)
        return np.loadtxt(
            prepared,
            delimiter=separator,
            comments=None,
            usecols=[field + 1 for field in fields],
            converters={f + 1: self.converters[f] for f in fields if f in self.converters} or None,
            encoding=None,
            ndmin=2,
        )

    def _parses(self, row: str, fields: list[int]) -> bool:
        try:
            self._numbers((row,), fields)
        except ValueError:
            return False
        return True

    def _refuse_cell(self, number: int, name: str, field: int, row: str) -> NoReturn:
        cell = row.split(self.separator)[field].replace(_QUOTED_SEPARATOR, self.separator).strip()
        cause = "is not a number"
        if field in self.converters:
            cause = "is not 0, 1, true or false"
        elif re.fullmatch(r"[-+]?[\d\s]*[.,][\d\s.,]*", cell):
            mark = "comma" if self.decimal_mark == "," else "point"
            cause = f"is ambiguous: write it with a decimal {mark} and no thousands marks"
        self.refuse(number, f"{cell[:40]!r} in column {name!r} {cause}")


def read_csv(path: Path, choose: Chooser) -> Iterator[Block]:
    # Text that is not UTF-8 can only matter in a used cell, and is refused there.
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        size = os.fstat(file.fileno()).st_size or math.inf
        lines = _lines(file, path)
        separator, names, columns = _find_header(lines, path, choose)
        table = _Table(path, separator, names, columns)
        records = table.records(lines)
        characters, first = 0, ""
        last: list[tuple[int, str]] = []
        while batch := list(itertools.islice(records, block_rows(len(names)))):
            numbers, rows = zip(*batch, strict=True)
            first, last = first or rows[0], [*last, *batch[-5:]][-5:]
            characters += sum(map(len, rows)) + len(rows)
            yield Block(
                columns, table.parse(numbers, rows), f"{path}, line", numbers, characters / size
            )
        table.refuse_summary(first, last)
