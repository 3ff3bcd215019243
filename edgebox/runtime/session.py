"""A model loaded on one provider, which is never swapped for another."""

from collections import Counter
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from numpy.typing import NDArray
from onnxruntime.capi import _pybind_state as core

from edgebox import shipped
from edgebox.errors import EdgeboxError
from edgebox.files import StrPath
from edgebox.runtime import providers, signature
from edgebox.runtime.placement import Placement
from edgebox.runtime.settings import Range

_HOST = core.OrtDevice(core.OrtDevice.cpu(), core.OrtDevice.default_memory(), 0)


def is_device_tensor(value: object) -> bool:
    locate = getattr(value, "__dlpack_device__", None)
    return locate is not None and locate()[0] not in (1, 3)


class Session:
    def __init__(
        self,
        model: StrPath | bytes,
        provider: str = "cpu",
        *,
        threads: int | None = None,
        shapes: Mapping[str, int] | None = None,
        provider_options: Mapping[str, object] | None = None,
        allow_fallback: bool = False,
        fp16: bool = False,
        tf32: bool = False,
        ranges: Mapping[str, Range] | None = None,
        cuda_graph: bool = False,
        spinning: bool = True,
    ) -> None:
        self.provider = providers.require(provider)
        if self.provider != "cpu":
            raise EdgeboxError(f"{provider} is not supported yet")
        source = model if isinstance(model, bytes) else str(shipped.locate(model))
        self.name = "the model" if isinstance(model, bytes) else str(model)
        options = core.SessionOptions()
        options.log_severity_level = 4
        options.intra_op_num_threads = threads or 0
        options.add_session_config_entry("session.intra_op.allow_spinning", str(int(spinning)))
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        for axis, size in (shapes or {}).items():
            options.add_free_dimension_override_by_name(axis, size)
        try:
            self._native = core.InferenceSession(options, source, isinstance(source, str), False)
            self._native.initialize_session(["CPUExecutionProvider"], [{}], set())
        except Exception as error:
            raise EdgeboxError(f"cannot load {self.name}: {error}") from error
        self.inputs = signature.describe(self._native.inputs_meta)
        self.outputs = signature.describe(self._native.outputs_meta)
        self.metadata: dict[str, str] = dict(self._native.model_meta.custom_metadata_map)
        self._output_names = [tensor.name for tensor in self.outputs]

    @cached_property
    def placement(self) -> Placement:
        parts = self._native.get_provider_graph_assignment_info()
        counts = Counter(providers.short_name(part.ep_name) for part in parts for _ in part.get_nodes())
        return Placement(provider=self.provider, counts=dict(counts))

    def run(self, feeds: Mapping[str, Any]) -> dict[str, Any]:
        signature.check_names(self.inputs, feeds)
        arrays = {tensor.name: signature.as_array(tensor, feeds[tensor.name]) for tensor in self.inputs}
        for tensor in self.inputs:
            signature.check_dtype(tensor, arrays[tensor.name].dtype)
        signature.axis_sizes(self.inputs, {name: array.shape for name, array in arrays.items()})
        return dict(zip(self._output_names, self.run_unchecked(arrays), strict=True))

    def run_unchecked(self, feeds: dict[str, NDArray[Any]]) -> list[NDArray[Any]]:
        """`run` for host arrays that the caller has checked. Returns the outputs in the model's order."""
        try:
            return self._native.run(self._output_names, feeds, None)  # type: ignore[no-any-return]
        except Exception as error:
            raise EdgeboxError(f"{self.name} failed: {error}") from error

    def run_into(self, feeds: Mapping[str, NDArray[Any]], outputs: Mapping[str, NDArray[Any]]) -> None:
        """`run_unchecked` that writes into `outputs`: C-contiguous arrays of the right shape, by name."""
        binding = core.SessionIOBinding(self._native)
        for name, array in feeds.items():
            binding.bind_input(name, array)
        for name, array in outputs.items():
            if not array.flags.carray:
                raise EdgeboxError(f"output {name} must be a writable, C-contiguous array")
            binding.bind_ortvalue_output(name, core.OrtValue.ortvalue_from_numpy(array, _HOST))
        self._native.run_with_iobinding(binding, None)
