"""The ways in which a job is run. A new one is a row of MODES."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Mode:
    """Both are shell commands. In `run`, "$@" is the job's command, and $PASSED has an --env for each of its variables.
    `figures` prints JSON, in which every "quality" must be "exact". Only the output that follows `start` is read."""

    run: str
    figures: str = ""
    start: str = ""
    runs: int = 1  # of the command, at most. The limits on time grow with it


NATIVE = "native"
REPLAY_STARTS = "=== The replay ==="
MODES = {
    NATIVE: Mode('"$@"'),
    "stat": Mode('tally stat --json /tmp/counts.json -- "$@"', "cat /tmp/counts.json"),
    "exact": Mode('tally record --exact -o /tmp/run.tally -- "$@"',
                  "tally report /tmp/run.tally --view leaf --by module --format json"),
    "deterministic": Mode('tally stat --deterministic $PASSED --json /tmp/counts.json -- "$@"', "cat /tmp/counts.json"),
    # A replay checks itself against the recording, and ends with the recorded status only if it has not diverged.
    "replay": Mode(f'tally record --replayable -o /tmp/run.tally -- "$@"\necho "{REPLAY_STARTS}"\n'
                   "tally replay /tmp/run.tally --json /tmp/counts.json", "cat /tmp/counts.json", REPLAY_STARTS, 3),
}
