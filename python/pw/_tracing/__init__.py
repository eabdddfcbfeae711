"""Records a Python function as a pw program. It knows no op but constants and the arithmetic of sizes."""

from pw._tracing.graph import Graph, Module, active_graph, current
from pw._tracing.trace import traced
from pw._tracing.tracer import Axes, Tracer

__all__ = ["Axes", "Graph", "Module", "Tracer", "active_graph", "current", "traced"]
