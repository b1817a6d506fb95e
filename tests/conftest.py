import signal

import pytest

pytest.register_assert_rewrite("support")

# A script's background job starts with SIGINT ignored. Its programs would inherit that, and outlive a test's Ctrl-C.
if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def private_directories(tmp_path, tmp_path_factory, monkeypatch):
    """Each test runs in an empty directory, and never sees the user's caches or configs."""
    monkeypatch.chdir(tmp_path)
    for kind in ("CACHE", "CONFIG"):
        monkeypatch.setenv(f"XDG_{kind}_HOME", str(tmp_path / f".{kind.lower()}"))
    # Every command writes to the journal, so it is kept out of the directory that tests look at.
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
    # The translator checks the graph of all that it has translated.
    monkeypatch.setenv("TALLY_VERIFY", "1")
    monkeypatch.delenv("DEBUGINFOD_URLS", raising=False)
