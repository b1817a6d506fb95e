"""Where the scripts find the sources, and where they keep what they download."""

import os
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# Shared by every checkout. Tests give each case an XDG_CACHE_HOME of its own, so they pin this with TALLY_LAB_CACHE.
LAB_CACHE = Path(os.environ.get("TALLY_LAB_CACHE")
                 or Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tally-lab")
