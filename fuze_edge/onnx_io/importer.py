"""Imports an ONNX file: reads it, converts it, compiles it and checks the result."""

import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import onnx

from fuze_edge.files import PathLike
from fuze_edge.graph import Graph, Input
from fuze_edge.onnx_io import shell
from fuze_edge.onnx_io.check import check
from fuze_edge.onnx_io.convert import convert
from fuze_edge.onnx_io.model_file import read_model, refusing
from fuze_edge.onnx_io.origin import Origin
from fuze_edge.onnx_io.ports import Ports, choose_ports
from fuze_edge.onnx_io.reference import Reference

if TYPE_CHECKING:
    from fuze_edge.policy import Policy

# Shells too large for the image, for as long as the policy that was imported with them lives.
whole_shells: "weakref.WeakKeyDictionary[Policy, onnx.ModelProto]" = weakref.WeakKeyDictionary()


@dataclass(frozen=True)
class Source:
    model: onnx.ModelProto
    digest: bytes
    ports: Ports
    graph: Graph


def read_source(path: PathLike, input: str | None = None, output: str | None = None) -> Source:
    model, digest = read_model(path)
    with refusing(path):
        return _converted(model, digest, choose_ports(model.graph, input, output))


def _converted(model: onnx.ModelProto, digest: bytes, ports: Ports) -> Source:
    ops, places = convert(model, ports, shell.find_taps(model.graph, ports))
    left_behind = shell.too_large(model, set(places))
    origin = Origin(
        [port.name for port in ports.observations],
        ports.action.name,
        [(before.name, after.name) for before, after in ports.states],
        places,
        shell.make_shell(model, set(places), left_behind),
        left_behind,
    )
    sizes = Graph(ops).sizes
    notes: dict[str, Any] = {"onnx": origin.to_notes()}
    notes |= shell.channel_names(model, sizes[0], sizes[-1])
    return Source(model, digest, ports, Graph(ops, notes))


def import_policy(
    path: PathLike,
    input: str | None,
    output: str | None,
    compile: Callable[[Graph, bytes], "Policy"],
) -> "Policy":
    source = read_source(path, input, output)
    notes, normaliser = source.graph.notes["onnx"], source.graph.ops[0]
    assert isinstance(normaliser, Input)
    trial = compile(source.graph, source.digest)
    trial.frozen = True
    with refusing(path):
        error = check(Reference(source.model, source.ports), normaliser, trial.step)
    # Two digits, so that the image does not depend on how this processor rounds floats.
    notes["error"] = float(f"{error:.1e}")
    policy = compile(source.graph, source.digest)
    if notes["left_behind"]:
        whole_shells[policy] = shell.make_shell(source.model, set(notes["places"]))
    return policy
