import pytest

pytest.register_assert_rewrite("support")


@pytest.fixture(autouse=True)
def private_directories(tmp_path, monkeypatch):
    """Each test runs in an empty directory, and never sees the user's caches or configs."""
    monkeypatch.chdir(tmp_path)
    for kind in ("CACHE", "CONFIG", "STATE"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(tmp_path / f".{kind.lower()}"))
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
