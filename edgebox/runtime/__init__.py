"""Strict ONNX Runtime sessions: the provider asked for, proof of where nodes ran, and GPU tensors."""

from edgebox.runtime.placement import Node, Placement, PlacementError
from edgebox.runtime.providers import NotApplicable, ProviderUnavailable, meant_for, short_name
from edgebox.runtime.providers import require as require_provider
from edgebox.runtime.session import Session
from edgebox.runtime.settings import Range, SessionSettings
from edgebox.runtime.signature import TensorInfo
from edgebox.runtime.tensors import is_device_tensor

__all__ = [
    "Node",
    "NotApplicable",
    "Placement",
    "PlacementError",
    "ProviderUnavailable",
    "Range",
    "Session",
    "SessionSettings",
    "TensorInfo",
    "is_device_tensor",
    "meant_for",
    "require_provider",
    "short_name",
]
