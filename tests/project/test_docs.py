"""The manual's commands and snippets run as written, and its links lead somewhere."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.conftest import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
# Other tests and CI itself install, make and train; a comparison with a baseline depends on the clock.
NOT_RUN = re.compile(r"^(pip|make) |--provider cuda|out/training|--baseline")


def steps(page):
    """Each Python snippet and each shell command, in order."""
    for language, block in re.findall(r"```(\w+)\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL):
        lines = block.replace("\\\n", "").splitlines()
        if language == "python":
            yield "python", block
        elif language in ("sh", "console"):
            commands = lines if language == "sh" else [line[2:] for line in lines if line.startswith("$ ")]
            yield from (("sh", command) for command in commands if not NOT_RUN.search(command))


@pytest.fixture
def workspace(data, tmp_path):
    """A folder with the files that the manual's examples name."""
    coco, voc, photos = data / "coco-val2014-fakebbox100", data / "voc-2012-100", data / "photos-coco-val50"
    links = {
        "examples": ROOT / "examples",
        "yolox_nano.onnx": data / "model-yolox-nano/model.onnx",
        "truth.json": photos / "truth.json",
        "images": photos / "images",
        "instances_val.json": coco / "truth.json",
        "instances_val2017.json": coco / "truth.json",
        "results.json": coco / "detections.json",
        "Annotations": voc / "truth-voc",
        "detections": voc / "detections",
        "predictions": voc / "detections",
        "labels": voc / "truth-yolo",
        "names.txt": voc / "truth-yolo.names",
    }
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)

    results = json.loads((coco / "detections.json").read_text())
    corners = [
        result | {"bbox": [x, y, x + w, y + h]} for result in results for x, y, w, h in [result["bbox"]]
    ]
    (tmp_path / "corners.json").write_text(json.dumps(corners))

    for folder in ("photos", "val/images", "val/labels", "predicted/labels"):
        (tmp_path / folder).mkdir(parents=True)
    for image in json.loads((voc / "truth-coco.json").read_text())["images"]:
        header = f"P5 {image['width']} {image['height']} 255 "
        (tmp_path / "photos" / image["file_name"]).with_suffix(".pgm").write_text(header)
    (tmp_path / "data.yaml").write_text("val: val/images\nnames: [cat]\n")
    (tmp_path / "val/images/a.pgm").write_text("P5 64 64 255 ")
    (tmp_path / "val/labels/a.txt").write_text("0 0.5 0.5 0.2 0.2\n")
    (tmp_path / "predicted/labels/a.txt").write_text("0 0.5 0.5 0.2 0.2 0.9\n")
    return tmp_path


@pytest.mark.slow
@pytest.mark.parametrize("page", [page for page in PAGES if any(steps(page))], ids=lambda page: page.name)
def test_examples_run(page, workspace):
    tools = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": tools, "XDG_CACHE_HOME": str(workspace / "cache")}
    for language, code in steps(page):
        if named := re.match(r"# (\w+\.py)", code):
            (workspace / named[1]).write_text(code)
        if "--build-only" in code:
            pytest.importorskip("tensorrt_rtx")
        done = subprocess.run(
            [language, "-c", code], cwd=workspace, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{code}\n{done.stdout}{done.stderr}"


@every_page
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_install_beside_a_gpu_runtime_lists_every_other_dependency():
    project = pytest.importorskip("tomllib").loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))
    required = {line.partition(">")[0] for line in project["project"]["dependencies"]}
    listed = re.search(r"pip install (jinja2 .*)", (ROOT / "docs/gpu.md").read_text(encoding="utf-8"))[1]
    assert set(listed.split()) == required - {"onnxruntime"}
