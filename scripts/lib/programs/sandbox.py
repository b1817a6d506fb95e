"""Runs a job as nobody, in network, process, IPC and mount namespaces of its own."""

import os
import select
import shlex
import shutil
import signal
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .modes import Mode
from .suites import FOLDER, Job

UNSHARE = ["setpriv", "--pdeathsig=KILL", "unshare", "--net", "--ipc", "--pid", "--mount-proc", "--kill-child"]
# CPU time, for each process, ends a spin. The clock only has to end a hang, so it allows for a busy machine.
CPU_LIMIT = 60  # seconds
VARIABLES = {"HOME": "/tmp", "LANG": "C.UTF-8", "PATH": "/mnt/bin:/usr/local/bin:/usr/bin:/bin", "TZ": "UTC0"}
# Once this pipe has been written to, every job ends at once, with an InterruptedError.
STOPPED, STOP = os.pipe()


@dataclass(frozen=True)
class Run:
    status: int | None  # None if it ran out of time
    output: str
    figures: str
    cpu_time: float


def obstacle() -> str:
    """Why no job can run here, or nothing."""
    if os.geteuid() != 0:
        return "only root can run programs as nobody"
    trial = subprocess.run([*UNSHARE, "true"], stderr=subprocess.PIPE, text=True)
    return "" if trial.returncode == 0 else f"this machine allows no namespaces ({trial.stderr.strip()})"


def stop_jobs() -> None:
    os.write(STOP, b"!")


def fill_stage(stage: Path, tally: Path, built: Path) -> None:
    """Copies what jobs see under /mnt, since nobody may have no way into the checkout."""
    shutil.copytree(FOLDER, stage / "suites")
    shutil.copytree(built, stage / "built", symlinks=True)
    (stage / "bin").mkdir()
    shutil.copy(tally, stage / "bin")
    subprocess.run(["chmod", "-R", "a+rX", stage], check=True)
    (stage / "cache").mkdir()
    shutil.chown(stage / "cache", "nobody")


def shell_words(job: Job, mode: Mode) -> list[str]:
    variables = VARIABLES | job.variables
    script = (f"PASSED={shlex.quote(' '.join(f'--env={name}' for name in variables))}\n"
              f"{mode.run}\nstatus=$?\n{mode.figures or ':'} >/tmp/figures.json\nexit $status")
    return ["prlimit", f"--cpu={CPU_LIMIT * mode.runs}", "--core=0",
            "env", "--ignore-environment", "--default-signal", "--chdir", job.expand(job.directory),
            "XDG_CACHE_HOME=/mnt/cache", "TALLY_LOG=off", *(f"{name}={value}" for name, value in variables.items()),
            "sh", "-fc", f"set -- {job.expand(job.command).strip()}\n{script}"]


def run_job(job: Job, mode: Mode, stage: Path, log: Path, time_limit: float) -> Run:
    log.parent.mkdir(parents=True, exist_ok=True)
    log.write_text("")
    with tempfile.TemporaryDirectory(dir=stage.parent, ignore_cleanup_errors=True) as scratch, log.open("a") as output:
        os.chmod(scratch, 0o1777)
        process = subprocess.Popen([*UNSHARE, "sh", Path(__file__).with_name("enter.sh"), stage, scratch,
                                    *shell_words(job, mode)],
                                   stdin=subprocess.DEVNULL, stdout=output, stderr=output, umask=0o022)
        # Popen.wait() would not tell the CPU time. The death of unshare ends all in the namespace.
        with open(os.pidfd_open(process.pid), "rb", buffering=0) as ending:
            ready = select.select([ending, STOPPED], [], [], time_limit * mode.runs)[0]
        in_time = ending in ready
        if not in_time:
            os.kill(process.pid, signal.SIGKILL)
        _, wait_status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(wait_status)
        if STOPPED in ready:
            raise InterruptedError
        figures = Path(scratch, "figures.json")
        return Run(process.returncode if in_time else None, log.read_text(errors="backslashreplace"),
                   figures.read_text(errors="replace") if figures.is_file() else "", usage.ru_utime + usage.ru_stime)
