"""Which nodes of an ONNX graph a tensor depends on."""

from collections.abc import Container, Iterable

import onnx

RANDOM = {
    "Bernoulli",
    "Multinomial",
    "RandomNormal",
    "RandomNormalLike",
    "RandomUniform",
    "RandomUniformLike",
}


def subgraphs(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [attribute.g for attribute in node.attribute if attribute.HasField("g")]


def reads(node: onnx.NodeProto) -> list[str]:
    """The node's inputs, and the names that its branches use."""
    names = [name for name in node.input if name]
    for inner in subgraphs(node):
        names += [name for child in inner.node for name in reads(child)]
        names += [output.name for output in inner.output]
    return names


def label(node: onnx.NodeProto) -> str:
    kind = f"{node.domain}.{node.op_type}" if node.domain else node.op_type
    return f"{kind} node {node.name or ', '.join(node.output)!r}"


class Topology:
    def __init__(self, graph: onnx.GraphProto) -> None:
        self.producer = {name: node for node in graph.node for name in node.output if name}

    def nodes(self, names: Iterable[str], given: Container[str] = ()) -> list[onnx.NodeProto]:
        """The nodes that compute `names` from the tensors `given`, each after those it reads."""
        ordered: list[onnx.NodeProto] = []
        seen: set[int] = set()
        pending: list[str | onnx.NodeProto] = list(names)[::-1]
        while pending:
            item = pending.pop()
            if not isinstance(item, str):
                ordered.append(item)
            elif item not in given and (node := self.producer.get(item)) and id(node) not in seen:
                seen.add(id(node))
                pending += [node, *reversed(reads(node))]
        return ordered

    def tensors(self, names: Iterable[str]) -> set[str]:
        """`names`, and every tensor that they are computed from."""
        wanted = set(names)
        return wanted | {name for node in self.nodes(wanted) for name in reads(node)}
