"""Which of the files that debug information names are read, by `annotate`, `inspect`, the HTML page and the server."""

import json
import os
import re
from pathlib import Path

import pytest

from support.harness import run, tally
from support.viewer import page_documents, serving

TEXT = "the first line of the named file"


def record_program_whose_source_is(path):
    path = Path(path).absolute()
    path.parent.mkdir(parents=True, exist_ok=True)
    if not path.is_symlink():
        path.write_text(f"{TEXT}\n")
    Path("app.c").write_text(f'#line 1 "{path}"\nint main(void) {{ return 0; }}\n')
    run("gcc", "-g", "app.c", "-o", "app")
    tally("record", "-e", "call:main", "-o", "t.tally", "--", "./app")
    return path


def export(*options):
    """The documents in the page, unpacked, and what the command said."""
    result = tally("report", "t.tally", "--format", "html", *options)
    return page_documents(result.stdout), result.stderr


def every_output():
    with serving("view", "t.tally", "app") as server:
        served = [json.dumps(server.json(f"/api/{route}", file=file, name="main"))
                  for route, file in (("annotate", "t.tally"), ("inspect", "app"))]
    return [tally("annotate", "t.tally", "main").stdout, tally("inspect", "app", "main").stdout, export()[0], *served]


@pytest.mark.parametrize("name", ["passwords", "keys.txt", ".c", "include/token", "include/c++/../../id_rsa", "link.c"])
def test_a_file_that_is_not_evidently_source_is_not_read(name):
    Path("private").write_text(TEXT)
    Path("link.c").symlink_to("private")
    Path("include/c++").mkdir(parents=True)
    record_program_whose_source_is(name)
    for output in every_output():
        assert TEXT not in output and "not evidently a source file" in output
    assert export()[1].count(str(Path.cwd())) == 0
    assert TEXT not in tally("annotate", "main", "--source-map", f"{Path.cwd()}={Path.cwd()}").stdout


@pytest.mark.parametrize("name", ["src/main.c", "gen/Parser.YY", "sdk/include/c++/v1/vector"])
def test_a_source_is_read_and_the_export_names_its_folder(name):
    path = record_program_whose_source_is(name)
    assert all(TEXT in output for output in every_output())
    assert f" {path.parent}\n" in export()[1]
    page, messages = export("--no-code")
    assert TEXT not in page and messages == ""


def test_a_source_of_any_name_is_read_if_the_user_names_it():
    path = record_program_whose_source_is("rules.gen")
    assert TEXT in tally("annotate", "main", "--source-map", f"{path}={path}").stdout
    assert TEXT in export("--source-map", f"{path}={path}")[0]


def test_the_text_of_an_edited_source_is_not_put_beside_the_costs():
    path = record_program_whose_source_is("main.c")
    os.utime(path, (0, Path("app").stat().st_mtime + 1))
    for output in every_output():
        assert TEXT not in output and "is newer than" in output
    [remedy] = re.findall(r"use (--source-map \S+)", tally("annotate", "main").stdout)
    assert TEXT in tally("annotate", "main", *remedy.split()).stdout
