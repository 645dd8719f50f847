"""Imports an ONNX file: reads it, converts it, compiles it and checks the result."""

import base64
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import onnx

from fuze_edge.errors import FuzeError
from fuze_edge.files import PathLike
from fuze_edge.graph import Graph, Input
from fuze_edge.onnx_io import shell
from fuze_edge.onnx_io.check import check
from fuze_edge.onnx_io.convert import convert
from fuze_edge.onnx_io.model_file import read_model
from fuze_edge.onnx_io.ports import Ports, choose_ports

if TYPE_CHECKING:
    from fuze_edge.policy import Policy

# Notes are flashed with the image, so a large critic stays behind in the ONNX file.
MAX_DROPPED_BYTES = 32 << 10


@dataclass(frozen=True)
class Source:
    model: onnx.ModelProto
    digest: bytes
    ports: Ports
    graph: Graph


def read_source(path: PathLike, input: str | None = None, output: str | None = None) -> Source:
    model, digest = read_model(path)
    try:
        ports = choose_ports(model.graph, input, output)
        ops, places = convert(model, ports, shell.find_taps(model.graph, ports))
    except FuzeError as error:
        raise FuzeError(f"cannot import {path}: {error}") from error

    everything = [value.name for value in model.graph.output]
    outputs = [name for name in everything if name in places]
    bare = shell.make_shell(model, set(places), outputs).ByteSize()
    for name in everything:
        if shell.make_shell(model, set(places), [*outputs, name]).ByteSize() <= (
            bare + MAX_DROPPED_BYTES
        ):
            outputs.append(name)
    outside = shell.make_shell(model, set(places), outputs).SerializeToString()
    sizes = Graph(ops).sizes
    notes: dict[str, Any] = {**shell.channel_names(model, sizes[0], sizes[-1])}
    notes["onnx"] = {
        "observations": [port.name for port in ports.observations],
        "action": ports.action.name,
        "states": [[before.name, after.name] for before, after in ports.states],
        "places": {name: [place.op, list(place.shape)] for name, place in places.items()},
        "left_behind": [name for name in everything if name not in outputs],
        "shell": base64.b64encode(outside).decode(),
    }
    return Source(model, digest, ports, Graph(ops, notes))


def import_policy(
    path: PathLike,
    input: str | None,
    output: str | None,
    compile: Callable[[Graph, bytes], "Policy"],
) -> "Policy":
    source = read_source(path, input, output)
    trial, normaliser = compile(source.graph, source.digest), source.graph.ops[0]
    assert isinstance(normaliser, Input)
    trial.frozen = True
    try:
        error = check(source.model, source.ports, normaliser, trial.step)
    except FuzeError as refusal:
        raise FuzeError(f"cannot import {path}: {refusal}") from refusal
    # Two digits, so that the image does not depend on how this processor rounds floats.
    source.graph.notes["onnx"]["error"] = float(f"{error:.1e}")
    return compile(source.graph, source.digest)
