"""Workloads that stress the supervisor more than the translated code. Each kind has a row in the README."""

import shutil
import subprocess
import sys
from pathlib import Path

from five import PYTHON
from harness import WORKLOADS, Command, run


def installed(program: str) -> str:
    return shutil.which(program) or sys.exit(f"{program} is missing: run scripts/install-packages test programs")


def system_calls() -> dict[str, Command]:
    return {
        "find": ["find", "/usr", "-xdev", "-name", "*.zz"],
        "tar": ["sh", "-c", "tar cf - -C /usr include | wc -c"],
    }


def processes() -> dict[str, Command]:
    return {
        "forks": ["sh", "-c", "for i in $(seq 200); do /bin/true; done"],
        "pipes": ["sh", "-c", "for i in $(seq 40); do echo a b | sed s/a/c/ | grep c | wc -l; done"],
    }


def short_jobs() -> dict[str, Command]:
    go_root = Path(subprocess.check_output([installed("go"), "env", "GOROOT"], text=True).strip())
    return {
        "imports": [PYTHON, "-c", "import json,asyncio,unittest,decimal,http.client,email.parser,sqlite3"],
        "gofmt": [go_root / "bin" / "gofmt", "-l", (go_root / "src" / "net" / "http").resolve()],
    }


def runtimes() -> dict[str, Command]:
    """Programs that generate their code. Compiles the Java one into the current directory."""
    run([installed("javac"), "-d", ".", WORKLOADS / "WordIndex.java"])
    return {
        "node": [installed("node"), WORKLOADS / "word_index.js"],
        "tight": [installed("node"), WORKLOADS / "tight.js"],
        "java": [installed("java"), "-cp", ".", "WordIndex"],
    }
