"""Proving a converted model equal to TensorFlow, and recording the cases that prove it."""

import warnings
from collections import Counter
from collections.abc import Mapping

import tensorflow as tf

from edgebox.errors import CheckFailed, EdgeboxError, EdgeboxWarning
from edgebox.runtime import Session
from edgebox.verify import Case, Reference, Tolerance, difference
from edgebox_tf.convert.diagnose import first_divergence
from edgebox_tf.convert.probes import empty_probes, probes
from edgebox_tf.convert.signature import Feeds, axes, axis_sizes
from edgebox_tf.convert.source import brief
from edgebox_tf.convert.translate import Frozen

_RECORDED_BYTES = 8 << 20  # Generated cases past this are checked but left out of the reference.


class Check:
    """Runs cases through TensorFlow and the model, and raises `CheckFailed` at the first that differs."""

    def __init__(self, frozen: Frozen, model: bytes, opset: int, tolerance: Tolerance) -> None:
        self._frozen, self._traced, self._tolerance = frozen, frozen.traced, tolerance
        self._opset = opset
        try:
            self._session = Session(model, spinning=False)
        except EdgeboxError as error:
            raise CheckFailed(f"ONNX Runtime {brief(str(error))}") from None
        self._recorded: dict[str, Case] = {}
        self._finite: Counter[str] = Counter()
        self._refusal = ""
        self.cases = 0
        self.max_abs_error = 0.0

    def given(self, cases: Mapping[str, Feeds]) -> None:
        """Check cases that TensorFlow must accept."""
        for name, feeds in cases.items():
            if (case := self._expected(feeds)) is None:
                raise EdgeboxError(f"TensorFlow refuses case {name!r}: {self._refusal}")
            self._compare(name, case, self._actual(name, feeds))
            self._recorded[name] = case

    def generated(self, samples: Mapping[str, Feeds]) -> None:
        """Check generated cases, passing over those that TensorFlow refuses."""
        inputs = self._traced.inputs
        seen = {item for feeds in samples.values() for item in axis_sizes(inputs, feeds).items()}
        for name, feeds in probes(inputs, samples):
            if (case := self._expected(feeds)) is not None:
                self._keep(name, case, self._actual(name, feeds))
                seen |= set(axis_sizes(inputs, feeds).items())
        for axis in axes(inputs):
            if len(sizes := [size for name, size in seen if name == axis]) == 1:
                _warn(f"TensorFlow took no size of {axis} but {sizes[0]}, so no other was checked")
        for axis, feeds in empty_probes(inputs):
            if (case := self._expected(feeds)) is not None:
                self._empty(axis, case)

    def reference(self) -> Reference:
        if self._refusal and not self._finite:
            raise CheckFailed(
                f"TensorFlow refused every generated input ({self._refusal}); give samples that it accepts"
            )
        if unproved := [name for name in self._traced.outputs if not self._finite[name]]:
            raise CheckFailed(
                f"TensorFlow gave no finite value for {', '.join(unproved)} on any input, so nothing was "
                "compared; give samples on which it does"
            )
        return Reference(self._recorded, self._tolerance)

    def _empty(self, axis: str, case: Case) -> None:
        try:
            actual = self._session.run(case.inputs)
        except EdgeboxError:
            _warn(f"ONNX Runtime raises an error when {axis} is 0, where TensorFlow gives a result")
        else:
            self._keep(f"empty {axis}", case, actual)

    def _expected(self, feeds: Feeds) -> Case | None:
        try:
            return Case(feeds, self._traced(feeds))
        except tf.errors.OpError as error:
            self._refusal = brief(error.message)
            return None

    def _actual(self, name: str, feeds: Feeds) -> Feeds:
        try:
            return self._session.run(feeds)
        except EdgeboxError as error:
            raise CheckFailed(f"on case {name!r}, TensorFlow runs but {brief(str(error))}") from None

    def _keep(self, name: str, case: Case, actual: Feeds) -> None:
        proves_more = self._compare(name, case, actual)
        cases = [*self._recorded.values(), case]
        size = sum(
            array.nbytes for each in cases for array in (*each.inputs.values(), *each.outputs.values())
        )
        if proves_more or size <= _RECORDED_BYTES:
            self._recorded[name] = case

    def _compare(self, name: str, case: Case, actual: Feeds) -> bool:
        """Returns whether this is the first case in which some output is finite."""
        proved = len(+self._finite)
        for output, expected in case.outputs.items():
            found = difference(expected, actual[output], self._tolerance)
            if found.mismatch:
                raise CheckFailed(
                    f"ONNX differs from TensorFlow on case {name!r}, output {output}: {found.mismatch}"
                    + first_divergence(self._frozen, dict(case.inputs), self._opset, self._tolerance)
                )
            self.max_abs_error = max(self.max_abs_error, found.max_abs_error)
            # The sum of nothing is finite, and proves nothing.
            if all(array.size for array in case.inputs.values()):
                self._finite[output] += found.compared
        self.cases += 1
        return len(+self._finite) > proved


def _warn(message: str) -> None:
    warnings.warn(message, EdgeboxWarning, stacklevel=2)
