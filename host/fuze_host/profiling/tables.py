"""A report as tables of text, for the terminal and the page alike."""

import textwrap
from dataclasses import dataclass, field

from fuze_edge.budget import format_bytes
from fuze_host.profiling.runs import PERCENTILES, Report

WORKS = {"act": "acting", "consolidate": "consolidating", "learn": "learning"}
CALLERS = {"predict": "fuze-edge predict", "onnxruntime": "onnxruntime"}
_COLUMNS = [*PERCENTILES, "worst"]
_TERMINAL_COLUMNS = 80


@dataclass(frozen=True)
class Table:
    name: str
    """The part of the report that it shows."""
    title: str
    head: list[str] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def number(value: float | None) -> str:
    if value is None:
        return "-"
    if 0 < value < 0.1:
        return f"{value:.3f}"
    return f"{value:,.0f}" if value >= 100 or not value else f"{value:#.3g}".rstrip(".")


def _figures(summary: Report) -> list[str]:
    return [*(number(summary[column]) for column in _COLUMNS), f"{summary['count']:,}"]


def _latency(report: Report) -> Table:
    several = len(report["latency"]) > 1
    rows = [
        [WORKS[work] + f", {caches} caches" * several, *_figures(summary)]
        for caches, works in report["latency"].items()
        for work, summary in works.items()
    ]
    notes = ["A tick is acting, then either consolidating or, given a target, learning."]
    learn = report["latency"]["warm"].get("learn")
    if learn and learn["learned"] < 0.9 * learn["count"]:
        notes.append(
            f"The rule learned {learn['learned']:,} of {learn['count']:,} targets, and set the "
            "others aside, which is quicker."
        )
    if report["preemptions"]:
        notes.append(
            f"Other work took the processor {report['preemptions']:,} times, which the slowest "
            "ticks may show: a real-time priority or a core of its own prevents that."
        )
    if any("-" in row for row in rows):
        notes.append("A dash is a percentile with too few ticks behind it: raise --ticks.")
    title = "Instructions" if report["unit"] == "instructions" else "Latency (us)"
    return Table("latency", title, ["", *_COLUMNS, "ticks"], rows, notes)


def _python(race: Report) -> Table:
    rows = [[title, *_figures(race[name])] for name, title in CALLERS.items()]
    note = (
        f"At the median, fuze-edge is {race['speedup']:.2f}x as fast as onnxruntime with "
        f"IOBinding on one thread, which ran {race['model']}."
    )
    return Table("python", "Called from Python (us)", ["", *_COLUMNS, "calls"], rows, [note])


def layer_name(layer: Report) -> str:
    return " ".join(str(layer[key]) for key in ("op", "kind", "size") if layer[key] is not None)


def _layers(report: Report) -> Table:
    works = [work for work in WORKS if any(work in layer for layer in report["layers"])]
    rows = [
        [layer_name(layer)]
        + [
            " / ".join(number(layer[work][x]) for x in ("p50", "p99")) if work in layer else ""
            for work in works
        ]
        for layer in report["layers"]
    ]
    note = "Each figure includes a reading of the clock, so they add up to more than a tick."
    title = f"By layer, p50 / p99 ({report['unit']})"
    return Table("layers", title, ["", *(WORKS[work] for work in works)], rows, [note])


def _pace(pace: Report) -> Table:
    rows, notes = [], []
    for caches, run in pace["runs"].items():
        where = f", {caches} caches" if len(pace["runs"]) > 1 else ""
        for key, name in ("jitter", "jitter"), ("round_trip", "round trip"), ("tick", "whole tick"):
            if run[key]:
                rows.append([name + where, *_figures(run[key])])
        skipped = f", and {run['skipped']:,} more could not start" if run["skipped"] else ""
        notes.append(
            f"{run['missed']:,} of {run['tick']['count']:,} ticks missed the deadline of "
            f"{number(pace['deadline'])} us{where.replace(',', ' with')}{skipped}."
        )
    notes.append("Jitter is how late a tick started. The whole tick includes it.")
    title = f"{WORKS[pace['work']].capitalize()} at {pace['rate_hz']:g} Hz (us)"
    return Table("pace", title, ["", *_COLUMNS, "ticks"], rows, notes)


def _memory(memory: Report) -> Table:
    held, used, budget = (memory[key] for key in ("memory_bytes", "used_bytes", "budget_bytes"))
    rows = [
        ["held by the core", format_bytes(held)],
        ["of which room to grow", format_bytes(held - used)],
        ["budget", f"{format_bytes(budget)}, {held / budget:.0%} taken" if budget else "none set"],
        ["image", format_bytes(memory["image_bytes"])],
    ]
    return Table("memory", "Memory", rows=rows)


def _power(power: Report) -> Table:
    rows, notes = [], []
    for sensor, readings in power["sensors"].items():
        rows.append([f"{sensor}: idle", f"{readings['idle_watts']:.2f}", "", ""])
        for load, draw in readings["loads"].items():
            work, _, rate = load.partition(" ")
            joules = draw["joules_a_step"]
            rows.append(
                [
                    f"{WORKS[work]} {rate or 'flat out'}",
                    f"{draw['watts']:.2f}",
                    number(draw["steps_a_second"]),
                    "in the noise" if joules is None else number(joules * 1e6),
                ]
            )
    if power["unavailable"]:
        notes.append(f"Power was not measured: {power['unavailable']}.")
    if power["most_celsius"] is not None:
        notes.append(
            f"Temperature: {power['first_celsius']:.1f} C at first, "
            f"{power['most_celsius']:.1f} C at most."
        )
    if power["throttling"] is not None:
        notes.append(f"Throttling: {', '.join(power['throttling']) or 'none'}.")
    head = ["", "watts", "steps a second", "uJ a step above idle"]
    return Table("power", "Power", head if rows else [], rows, notes)


def tables(report: Report) -> list[Table]:
    found = [
        _latency(report),
        report["python"] and _python(report["python"]),
        report["pace"] and _pace(report["pace"]),
        report["layers"] and _layers(report),
        _memory(report["memory"]),
        _power(report["power"]),
    ]
    return [table for table in found if table]


def printable(text: str) -> str:
    """A file's name may hold control characters, or bytes that are not text."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def introduction(report: Report) -> list[str]:
    kernels = f", {report['kernels']} kernels" if report["kernels"] else ""
    lines = [
        f"{report['policy']}: {'-'.join(map(str, report['sizes']))}, rule {report['rule']}",
        f"Measured {report['where']}{kernels}, on {report['workload']}.",
        *report["notes"],
    ]
    return [printable(line) for line in lines]


def verdict_line(verdict: Report) -> str:
    facts = (
        f"{verdict['late']:,} of {verdict['ticks']:,} ticks took over "
        f"{number(verdict['deadline'])} us, and the worst took {number(verdict['worst'])} us."
    )
    if verdict["passed"]:
        return f"PASS: {facts}"
    runs = "; ".join(
        f"{run['run']} ({run['late']:,} of {run['ticks']:,})" for run in verdict["failed_runs"]
    )
    return f"FAIL: {facts} Too many were late in: {runs}."


def _wrapped(text: str, indent: str = "") -> str:
    return textwrap.fill(text, _TERMINAL_COLUMNS, initial_indent=indent, subsequent_indent=indent)


def _lines(table: Table) -> list[str]:
    rows = [table.head, *table.rows] if table.head else table.rows
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    body = [
        "  ".join([f"  {name:<{widths[0]}}", *map(str.rjust, cells, widths[1:])]).rstrip()
        for name, *cells in rows
    ]
    return [table.title, *body, *(_wrapped(note, "  ") for note in table.notes)]


def as_text(report: Report) -> str:
    sections = [introduction(report), *map(_lines, tables(report))]
    if report["verdict"]:
        sections.append([_wrapped(verdict_line(report["verdict"]))])
    return "\n\n".join("\n".join(lines) for lines in sections)
