import os
from pathlib import Path

from support.harness import pmucheck, tally

SECRET = "hunter2-is-secret"


def journal_files():
    return sorted(Path(os.environ["XDG_STATE_HOME"]).glob("tally/*"))


def test_the_bundle_lists_its_parts_and_hides_values(monkeypatch, tmp_path):
    monkeypatch.setenv("MY_KEY", SECRET)
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    (tmp_path / "scratch").mkdir()
    tally("diff", SECRET, "b", status=2)
    tally("stat", "-e", "task-clock", "--", "true", "private-argument")
    listing = tally("bug-report").stdout
    bundle = Path("tally-bug-report.md").read_text()
    for title in ("Versions", "Host", "pmucheck", "Recent commands", "Environment"):
        assert f"- {title}: " in listing and f"\n## {title}\n" in bundle
    assert tally("--version").stdout in bundle and os.uname().release in bundle
    assert f"exit status {pmucheck(status=None).returncode}\n\n## Recent" in bundle
    assert "cannot open $MY_KEY" in bundle and "\n    MY_KEY\n" in bundle
    for text in (bundle, *(file.read_text() for file in journal_files())):
        assert SECRET not in text and "private-argument" not in text
    assert not any((tmp_path / "scratch").iterdir())


def test_scratch_files_go_under_tmpdir(monkeypatch):
    monkeypatch.setenv("TMPDIR", "absent")
    assert "set TMPDIR" in tally("bug-report", status=2).stderr


def test_the_log_is_bounded_and_can_be_switched_off(monkeypatch):
    monkeypatch.setenv("TALLY_LOG", "off")
    tally("diff", status=2)
    assert journal_files() == []
    monkeypatch.delenv("TALLY_LOG")
    tally("diff", status=2)
    journal_files()[0].write_text("old\n" * 16384)
    tally("diff", status=2)
    assert [file.stat().st_size < 1000 for file in journal_files()] == [True, False]
