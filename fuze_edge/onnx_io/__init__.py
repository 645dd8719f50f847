"""ONNX import and export. Only this package imports onnx and onnxruntime."""

from fuze_edge.onnx_io.exporter import export_policy, is_source
from fuze_edge.onnx_io.importer import import_policy
from fuze_edge.onnx_io.reference import Reference

__all__ = ["Reference", "export_policy", "import_policy", "is_source"]
