"""The export to ONNX, which `Function.to_onnx` calls."""

from pw.onnx._export import export

__all__ = ["export"]
