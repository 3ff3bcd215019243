from pathlib import Path

import pytest

pytest.importorskip("tensorflow")

from tests.export.comparison import row
from tests.export.corpus import CORPUS

DOCS = (Path(__file__).parents[2] / "docs" / "export.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("name", CORPUS)
def test_ordinary_loss_code_exports_and_verifies_as_the_docs_say(name, tmp_path):
    found = row(name, tmp_path)
    assert "| passed |" in found
    assert found in DOCS
