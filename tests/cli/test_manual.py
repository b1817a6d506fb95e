"""The man pages and completions, as groff and the shells read them, against --help."""

import re
from pathlib import Path

import pytest

from support.harness import BUILD, pmucheck, run, tally

SHARE = BUILD / "share"


def commands():
    return re.findall(r"^  (\S+)  +\w", tally("--help").stdout, re.MULTILINE)


def options_in(help_text):
    return set(re.findall(r"^  (?:-\w,)?(--[\w-]+)", help_text, re.MULTILINE))


def bash(*words):
    script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); "_$1"; printf "%s\\n" "${COMPREPLY[@]}"'
    return run("bash", "-c", script, SHARE / "bash-completion/completions" / words[0], *words).stdout.split()


def fish(*words):
    script = "source $argv[1]; complete --do-complete $argv[2]"
    result = run("fish", "--no-config", "-c", script, SHARE / f"fish/vendor_completions.d/{words[0]}.fish",
                 " ".join(words), env={"PATH": f"{BUILD}/bin:/usr/bin:/bin", "HOME": str(Path.cwd())})
    return [line.split("\t")[0] for line in result.stdout.splitlines()]


def zsh(*words):
    """Presses Tab in a terminal, with compadd made to print what it is offered."""
    setup = f"""fpath=({SHARE}/zsh/vendor-completions $fpath); autoload -U compinit; compinit -u -D
        compadd() {{
          if [[ ${{@[1,(i)(-|--)]}} == *-(O|A|D)\\ * ]]; then builtin compadd "$@"; return; fi
          local -a found; builtin compadd -O found "$@"; print -l -- $found >>offered; builtin compadd "$@"
        }}
        finish() {{ zle complete-word; exit }}; zle -N finish; bindkey '^I' finish; print RE''ADY"""
    Path("setup.zsh").write_text(setup)
    Path("offered").write_text("")
    script = """zmodload zsh/zpty; zpty shell zsh -f -i; zpty -w shell 'source ./setup.zsh'
        zpty -r shell line '*READY*'; zpty -w -n shell "$1"$'\\t'; zpty -r shell >/dev/null; true"""
    run("zsh", "-f", "-c", script, "zsh", " ".join(words), env={"PATH": "/usr/bin:/bin", "TERM": "vt100"})
    return Path("offered").read_text().split()


def test_every_command_has_a_page_with_all_its_options():
    helps = {f"tally-{name}": tally(name, "--help").stdout for name in commands()}
    helps["pmucheck"] = pmucheck("--help").stdout
    assert {"tally-stat", "tally-bug-report"} < set(helps)
    for name, text in {**helps, "tally": ""}.items():
        page = run("groff", "-man", "-ww", "-Tutf8", "-P-cbou", SHARE / f"man/man1/{name}.1")
        assert page.stderr == "", name
        assert options_in(text) | {"--help"} <= set(re.findall(r"--[\w-]+", page.stdout)), name


@pytest.mark.parametrize("shell", [bash, zsh, fish])
def test_completion(shell):
    Path("suite.toml").touch()
    assert set(shell("tally", "")) >= set(commands())
    assert set(shell("tally", "diff", "--")) == options_in(tally("diff", "--help").stdout)
    assert set(shell("tally", "diff", "--format", "")) == {"text", "json", "markdown"}
    assert set(shell("tally", "gate", "su")) == {"suite.toml"}
    assert set(shell("tally", "control", "t")) == {"toggle"}
    assert set(shell("pmucheck", "--require", "")) == {"counting", "overflow", "rr", "software"}
