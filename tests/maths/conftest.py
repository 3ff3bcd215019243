import pytest

import edgebox


@pytest.fixture(scope="session")
def tf():
    return pytest.importorskip("tensorflow")


@pytest.fixture(scope="session")
def edgebox_tf(tf):
    import edgebox_tf

    return edgebox_tf


@pytest.fixture(scope="session", params=["onnxruntime", "tensorflow"])
def side(request):
    """Each package in turn: they offer the same functions, and must give the same numbers."""
    return edgebox if request.param == "onnxruntime" else request.getfixturevalue("edgebox_tf")
