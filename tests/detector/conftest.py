import subprocess
import sys
import warnings

import pytest

from edgebox.cli import main


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    """Where interrupted runs are kept. Tests also work in their own folder."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)  # So that the folder of a head's file is dropped afterwards.
    return tmp_path / "cache" / "edgebox" / "runs"


@pytest.fixture
def run(monkeypatch, capsys):
    """The `cli` fixture without the half second that a new process costs."""

    def call(*arguments):
        monkeypatch.setattr(sys, "argv", ["edgebox", *map(str, arguments)])
        with warnings.catch_warnings(), pytest.raises(SystemExit) as stopped:
            warnings.simplefilter("always")
            main()
        return subprocess.CompletedProcess(arguments, stopped.value.code, *capsys.readouterr())

    return call


@pytest.fixture(scope="session")
def yolox(data):
    return data / "model-yolox-nano" / "model.onnx"


@pytest.fixture(scope="session")
def photos(data):
    folder = data / "photos-coco-val50"
    return ["--truth", folder / "truth.json", "--images", folder / "images"]
