"""What only a real GPU can show. Each test skips where its provider is unavailable."""

import json

import numpy as np
import pytest

from edgebox import Session
from edgebox.runtime import ProviderUnavailable, require_provider
from tests.runtime.models import gpu_models, reference, scaling

pytestmark = pytest.mark.gpu


def _need(provider):
    try:
        return require_provider(provider)
    except ProviderUnavailable as error:
        pytest.skip(str(error))


@pytest.fixture(params=["cuda", "tensorrt"])
def provider(request, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    return _need(request.param)


def test_doctor_passes(cli, provider):
    done = cli("doctor", "--provider", provider)
    assert done.returncode == 0, done.stdout


def test_every_model_verifies(cli, provider):
    done = cli("verify", "--provider", provider)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize("name", gpu_models())
def test_replay_gives_the_reference_and_leaves_earlier_results_alone(name):
    session, recorded = Session(name, _need("cuda"), cuda_graph=True), reference(name)
    assert session.capture_obstacle is None
    kept = [
        (case, session.run({key: session.to_device(array) for key, array in case.inputs.items()}))
        for case in list(recorded.cases.values()) * 3
    ]
    tolerance = recorded.tolerance
    for case, results in kept:
        for key, expected in case.outputs.items():
            np.testing.assert_allclose(
                results[key].numpy(), expected, atol=tolerance.atol, rtol=tolerance.rtol
            )


@pytest.mark.parametrize("cuda_graph", [False, True])
def test_torch_tensors_from_a_side_stream_are_waited_for(provider, cuda_graph):
    torch = pytest.importorskip("torch")
    session = Session(scaling(2), provider, cuda_graph=cuda_graph)
    results = []
    with torch.cuda.stream(torch.cuda.Stream()):
        for step in range(6):
            x = torch.zeros(10_000_000, device="cuda")
            for _ in range(20):
                x += step
            results.append(session.run({"x": x})["y"])
    assert all(result.is_cuda for result in results)
    assert [result.unique().tolist() for result in results] == [[40.0 * step] for step in range(6)]


def test_the_engine_cache_never_serves_another_model(tmp_path):
    path, folder = tmp_path / "m.onnx", tmp_path / "engines"
    stamps = []
    for factor in (2, 3, 3):
        path.write_bytes(scaling(factor))
        session = Session(path, _need("tensorrt"), provider_options={"trt_engine_cache_path": folder})
        assert session.run({"x": [1, 2]})["y"].tolist() == [factor, 2 * factor]
        stamps.append({engine: engine.stat().st_mtime_ns for engine in folder.rglob("*.engine")})
    assert (len(stamps[0]), len(stamps[1])) == (1, 2)
    assert stamps[2] == stamps[1]


def test_engine_builds_are_no_part_of_latency(cli, provider):
    done = cli("bench", "iou", "--provider", provider, "--shape", "N=8,512,2", "--json")
    rows = json.loads(done.stdout)["results"]
    assert [row["transfers"] for row in rows] == ["included", "excluded"] * 3
    assert all((row["engine_build_ms"] is not None) == (provider == "tensorrt") for row in rows)
