import pytest

from tests.documents import models


@pytest.fixture
def translated(tmp_path):
    """Saves `content` under `name`, and translates that file with a stand-in."""

    def translate(name, content, model=models.capitals, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return models.run(tmp_path / name, model, **options)

    return translate


@pytest.fixture
def updated(translated, tmp_path):
    """Translates `content` onto a file that holds `old`. Doing so again must change nothing."""

    def update(name, content, old, **options):
        existing = tmp_path / f"old-{name}"
        existing.write_bytes(old.encode() if isinstance(old, str) else old)
        result = translated(name, content, existing=existing, **options)
        existing.write_bytes(result.content)
        assert translated(name, content, existing=existing, **options).content == result.content
        return result

    return update
