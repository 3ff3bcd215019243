"""edgebox as users get it: from a wheel or from git, into an empty environment, run outside the checkout."""

import json
import subprocess
import sys

import pytest

from edgebox import shipped
from tests.conftest import ROOT

pytestmark = pytest.mark.slow


def run(*command, cwd, status=0):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


def install(folder, requirement):
    run(sys.executable, "-m", "venv", "env", cwd=folder)
    run(folder / "env/bin/pip", "install", requirement, cwd=folder)
    return folder / "env/bin"


def test_a_bare_install_from_git_is_a_working_device_side(tmp_path):
    if not (ROOT / ".git").exists():
        pytest.skip("not a git checkout")
    tools = install(tmp_path, f"git+{ROOT.resolve().as_uri()}")
    verified = json.loads(run(tools / "edgebox", "verify", "--json", cwd=tmp_path).stdout)
    assert verified["passed"]
    assert [result["model"] for result in verified["results"]] == shipped.names()

    names = ["tensorflow", "models", "exporters", "edgebox"]
    code = f"import importlib.util; print(*filter(importlib.util.find_spec, {names}))"
    assert run(tools / "python", "-c", code, cwd=tmp_path).stdout.split() == ["edgebox"]
    assert "[export]" in run(tools / "edgebox", "export", "--out", "out", cwd=tmp_path, status=2).stderr

    run(tools / "python", ROOT / "examples/shapes.py", "shapes", cwd=tmp_path)
    flags = ("--head", "yolov1", "--truth", "shapes/data.yaml", "--report", "page.html", "--json")
    scored = run(tools / "edgebox", "eval", ROOT / "examples/shapes.onnx", *flags, cwd=tmp_path)
    assert json.loads(scored.stdout)["metrics"]["AP50"] > 0.8
    assert "<svg" in (tmp_path / "page.html").read_text()


def test_the_export_extra_works_from_a_wheel(tmp_path):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", ROOT, cwd=tmp_path)
    (wheel,) = tmp_path.glob("edgebox-*.whl")
    tools = install(tmp_path, f"{wheel}[export]")
    assert run(tools / "edgebox", "export", "ciou", "yolo_loss", "--out", "out", cwd=tmp_path).stderr == ""
    assert (
        "ciou" in run(tools / "edgebox", "verify", "out/ciou.onnx", "out/yolo_loss.onnx", cwd=tmp_path).stdout
    )
