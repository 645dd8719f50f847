"""Runs an ONNX graph on views in place of numbers, and lowers the terms to operations."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from fuze_edge import graph
from fuze_edge.errors import FuzeError
from fuze_edge.onnx_io import arithmetic, layers, layout, recurrent
from fuze_edge.onnx_io.model_file import MALFORMED, STANDARD_DOMAINS
from fuze_edge.onnx_io.nodes import Node
from fuze_edge.onnx_io.recognise import recognise
from fuze_edge.onnx_io.runtime import run_node
from fuze_edge.onnx_io.tensors import Term, View
from fuze_edge.onnx_io.topology import RANDOM, Topology, label

TRANSLATORS = (
    arithmetic.TRANSLATORS | layers.TRANSLATORS | layout.TRANSLATORS | recurrent.TRANSLATORS
)
_WAY_OUT = "export the policy without it, or choose an output that does not need it"


def interpret(
    body: onnx.GraphProto, values: dict[str, Any], wanted: Iterable[str], opset: int, batch: int
) -> None:
    """Adds to `values` the tensors `wanted`, and those that they need."""
    stored = {tensor.name: tensor for tensor in body.initializer}

    def value(name: str) -> Any:
        if name and name not in values:
            if name not in stored:
                raise FuzeError(f"nothing in the model gives the tensor {name!r}")
            values[name] = numpy_helper.to_array(stored[name])
        return values.get(name)

    for proto in Topology(body).nodes(wanted):
        try:
            node = Node(proto, [value(name) for name in proto.input], opset, batch)
            if proto.op_type == "If":
                branch = node.attribute("then_branch" if node.constant(0) else "else_branch")
                names = [output.name for output in branch.output]
                inner = values | {name: value(name) for name in stored}
                interpret(branch, inner, names, opset, batch)
                results = [inner[name] for name in names]
            else:
                results = _translate(node)
        except FuzeError as error:
            raise FuzeError(f"{label(proto)} is not supported: {error}") from error
        except MALFORMED as error:
            raise FuzeError(f"{label(proto)} is malformed: {error}") from error
        for name, result in zip(proto.output, results, strict=False):
            values[name] = result
            if isinstance(result, View):
                _sign(result.term, label(proto))
    for name in wanted:
        value(name)


def _translate(node: Node) -> list[Any]:
    kind = node.proto.op_type
    if node.proto.domain not in STANDARD_DOMAINS:
        raise FuzeError(f"it is not a standard ONNX operator; {_WAY_OUT}")
    if kind in RANDOM:
        raise FuzeError("it draws random numbers; export or choose the deterministic action")
    if kind == "Constant" and (tensor := node.attribute("value")):
        return [numpy_helper.to_array(tensor)]
    if not any(isinstance(x, View | list) for x in node.inputs):
        constants = [None if x is None else np.asarray(x, order="C") for x in node.inputs]
        return run_node(node.proto, constants, node.opset)
    if kind not in TRANSLATORS:
        raise FuzeError(f"the core has no such operation; {_WAY_OUT}")
    result = TRANSLATORS[kind](node)
    return result if isinstance(result, list) else [result]


def _sign(term: Term, origin: str) -> None:
    """Marks the terms that a node has just made, so that a refusal can name it."""
    pending = [term]
    while pending:
        if not (latest := pending.pop()).origin:
            latest.origin = origin
            pending += latest.operands


def lower(first: list[Term], results: list[Term]) -> tuple[list[graph.Op], list[int]]:
    """The operations that give `first`, in that order, and then `results`; and where those are."""
    ops: list[graph.Op] = []
    places: dict[Term, int] = {}
    forms: dict[Term, Term] = {}
    pending = [*first, *results][::-1]
    while pending:
        term = pending[-1]
        if term not in forms:
            forms[term] = recognise(term) or term
        form = forms[term]
        if term in places:
            pending.pop()
        elif missing := [operand for operand in form.operands if operand not in places]:
            pending += missing
        elif form.op is None:
            raise FuzeError(
                f"{term.origin} is not supported: the core has it only as part of an activation "
                f"or a normalisation; {_WAY_OUT}"
            )
        else:
            _require_numbers(form.op, term.origin)
            places[term] = len(ops)
            ops.append(with_sources(form.op, [places[operand] for operand in form.operands]))
    return ops, [places[term] for term in results]


def with_sources(op: graph.Op, sources: list[int]) -> graph.Op:
    changes: dict[str, Any] = dict(zip(("source", "other"), sources, strict=False))
    return replace(op, **changes)


def _require_numbers(op: graph.Op, origin: str) -> None:
    arrays = [value for value in vars(op).values() if isinstance(value, np.ndarray | float)]
    broken = np.isnan if isinstance(op, graph.Clip) else lambda a: ~np.isfinite(a)
    if any(broken(array).any() for array in arrays):
        raise FuzeError(f"{origin} holds NaN or infinite numbers: export a sound checkpoint")
