"""ONNX import and export. Only this package imports onnx and onnxruntime."""

from fuze_edge.onnx_io.importer import import_policy

__all__ = ["import_policy"]
