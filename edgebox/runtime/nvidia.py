from edgebox.runtime.providers import ProviderUnavailable, installed


def require(provider: str) -> None:
    if provider not in installed():
        raise ProviderUnavailable(
            provider, "this ONNX Runtime is built without it", "replace onnxruntime with onnxruntime-gpu"
        )
