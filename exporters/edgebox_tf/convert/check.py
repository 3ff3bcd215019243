"""Proving a converted model equal to TensorFlow, and recording the cases that prove it."""

import warnings
from collections.abc import Mapping

import tensorflow as tf

from edgebox.errors import CheckFailed, EdgeboxError, EdgeboxWarning
from edgebox.runtime import Session
from edgebox.verify import Case, Difference, Reference, Tolerance, difference
from edgebox_tf.convert.diagnose import first_divergence
from edgebox_tf.convert.probes import empty_probes, large_probes, probes
from edgebox_tf.convert.signature import Feeds, axes, axis_sizes
from edgebox_tf.convert.source import brief
from edgebox_tf.convert.translate import Frozen

_RECORDED_BYTES = 8 << 20  # Generated cases past this are checked but left out of the reference.
_GROSS = 1e-2  # Rounding grows with the inputs, so large ones are checked for gross errors alone.


class Check:
    """Runs cases through TensorFlow and the model, and raises `CheckFailed` at the first that differs."""

    def __init__(self, frozen: Frozen, model: bytes, opset: int, tolerance: Tolerance) -> None:
        self._frozen, self._traced, self._opset, self._tolerance = frozen, frozen.traced, opset, tolerance
        try:
            self._session = Session(model, spinning=False)
        except EdgeboxError as error:
            raise CheckFailed(f"ONNX Runtime {error}") from None
        self._recorded: dict[str, Case] = {}
        self._proved: set[str] = set()  # Outputs of which a finite value has been compared.
        self._refusal = ""  # Why TensorFlow first refused an input.
        self.cases = 0
        self.max_abs_error = 0.0

    def given(self, cases: Mapping[str, Feeds]) -> None:
        """Check cases that TensorFlow must accept."""
        for name, feeds in cases.items():
            if (case := self._expected(feeds)) is None:
                raise EdgeboxError(f"TensorFlow refuses {name}: {self._refusal}")
            self._count(name, case, self._actual(name, feeds))
            self._recorded[name] = case

    def generated(self, samples: Mapping[str, Feeds]) -> None:
        """Check generated cases, passing over those that TensorFlow refuses."""
        inputs = self._traced.inputs
        seen = {item for feeds in samples.values() for item in axis_sizes(inputs, feeds).items()}
        for name, feeds in probes(inputs, samples):
            if (case := self._expected(feeds)) is not None:
                self._count(name, case, self._actual(name, feeds))
                seen |= set(axis_sizes(inputs, feeds).items())
        for axis in axes(inputs):
            if len(sizes := [size for name, size in seen if name == axis]) == 1:
                _warn(f"TensorFlow took no size of {axis} but {sizes[0]}, so no other was checked")
        self._large()

    def empty(self, *, record: bool) -> None:
        """Check each dynamic axis at size 0. An error there gives no wrong result, so it only warns."""
        for axis, feeds in empty_probes(self._traced.inputs):
            if (case := self._expected(feeds)) is not None:
                try:
                    actual = self._session.run(feeds)
                except EdgeboxError:
                    _warn(f"ONNX Runtime raises an error when {axis} is 0, where TensorFlow gives a result")
                    continue
                if record:
                    self._count(f"empty {axis}", case, actual)
                else:
                    self._compare(f"empty {axis}", case, actual, self._tolerance)

    def reference(self) -> Reference:
        if self._refusal and not self._proved:
            raise CheckFailed(
                f"TensorFlow refused the generated inputs ({self._refusal}); give samples that it accepts"
            )
        if unproved := [name for name in self._traced.outputs if name not in self._proved]:
            raise CheckFailed(
                f"TensorFlow gave no finite value for {', '.join(unproved)} on any input, so nothing was "
                "compared; give samples on which it does"
            )
        return Reference(self._recorded, self._tolerance)

    def _large(self) -> None:
        tolerance = Tolerance(max(self._tolerance.atol, _GROSS), max(self._tolerance.rtol, _GROSS))
        for name, feeds in large_probes(self._traced.inputs):
            if (case := self._expected(feeds)) is not None:
                self._compare(name, case, self._actual(name, feeds), tolerance)

    def _expected(self, feeds: Feeds) -> Case | None:
        try:
            return Case(feeds, self._traced(feeds))
        except tf.errors.OpError as error:
            self._refusal = self._refusal or brief(error.message)
            return None

    def _actual(self, name: str, feeds: Feeds) -> Feeds:
        try:
            return self._session.run(feeds)
        except EdgeboxError as error:
            raise CheckFailed(f"on case {name!r}, TensorFlow runs but {error}") from None

    def _count(self, name: str, case: Case, actual: Feeds) -> None:
        """Compare a case, and record it if there is room or it is the first to prove an output."""
        found = self._compare(name, case, actual, self._tolerance)
        self.cases += 1
        self.max_abs_error = max(self.max_abs_error, *(each.max_abs_error for each in found.values()))
        # The sum of nothing is finite, and proves nothing.
        filled = all(array.size for array in case.inputs.values())
        proved = {output for output, each in found.items() if each.compared and filled}
        if proved - self._proved or sum(map(_bytes, [*self._recorded.values(), case])) <= _RECORDED_BYTES:
            self._recorded[name] = case
        self._proved |= proved

    def _compare(self, name: str, case: Case, actual: Feeds, tolerance: Tolerance) -> dict[str, Difference]:
        found = {key: difference(expected, actual[key], tolerance) for key, expected in case.outputs.items()}
        for output, each in found.items():
            if each.mismatch:
                where = first_divergence(self._frozen, dict(case.inputs), self._opset, tolerance)
                raise CheckFailed(
                    f"ONNX differs from TensorFlow in {output!r} on case {name!r}: {each.mismatch}.\n"
                    f"{where}\nAllowed (--atol, --rtol): {tolerance}"
                )
        return found


def _bytes(case: Case) -> int:
    return sum(array.nbytes for array in (*case.inputs.values(), *case.outputs.values()))


def _warn(message: str) -> None:
    warnings.warn(message, EdgeboxWarning, stacklevel=2)
