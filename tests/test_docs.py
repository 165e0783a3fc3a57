import re
import subprocess
import sys

import t2t_jax
from tests.support import ROOT

PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def test_the_settings_page_is_current():
    command = [sys.executable, "-m", "scripts.settings_page"]
    page = subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout
    assert page == (ROOT / "docs" / "settings.md").read_bytes(), "run `make docs`"


def test_links_and_named_source_files_exist():
    for page in PAGES:
        text = page.read_text()
        for link in re.findall(r"\]\((?!http)([^)#]+)", text):
            assert (page.parent / link).exists(), f"{page.name}: {link}"
        for name in re.findall(r"`(\w+/[\w/]+\.py)`", text):
            assert (ROOT / name).exists() or (ROOT / "t2t_jax" / name).exists(), name


def test_the_public_api_is_listed_and_loads():
    page = (ROOT / "docs" / "usage.md").read_text()
    for name in t2t_jax.__all__:
        assert f"| `{name}" in page
        assert callable(getattr(t2t_jax, name))
