import os
import re
from pathlib import Path

from support.harness import tally
from support.host import x86_only
from support.replay import line_marked, program, record

pytestmark = x86_only


def diverge(first, second, status):
    for name, letters in (("a", first), ("b", second)):
        Path("letters").write_text(letters)
        record(program("choices.c", "-O0"), path=name)
    return tally("diverge", "a", "b", status=status).stdout


def headline(text):
    return re.search(r"part ways at tick (\d+), at\n(.*)\n", text)


def test_it_finds_a_branch_that_no_total_shows():
    text = diverge("LR00", "RL00", 1)
    assert line_marked("choices.c", "the branch") in headline(text)[2]
    assert re.search(r"In A.*\n.*\n.*go_left\(\);", text) and re.search(r"In B.*\n.*\n.*go_right\(\);", text)
    assert "other arguments" not in text and "environment differed" not in text
    assert len(re.findall(r"#1 \S+ main at choices.c", text)) == 2
    assert re.search(r'last input that differed:\n  system call read .* gave "LR00" in A, and "RL00" in B', text)

    tick = int(headline(text)[1])
    places = {(name, n): tally("replay", name, "--to-tick", n).stdout.splitlines()[3]
              for name in "ab" for n in (tick - 1, tick)}
    assert places["a", tick - 1] == places["b", tick - 1] and places["a", tick] != places["b", tick]


def test_it_names_the_arguments_and_variables_that_differed():
    for name, count in ("a", "1"), ("b", "20"):
        record("seq", count, path=name, env={**os.environ, "SIDE": name})
    text = tally("diverge", "a", "b", status=1).stdout
    assert "other arguments:\n  A: seq 1\n  B: seq 20\nThe environment differed in: SIDE\nTheir lengths differ" in text
    assert text.count("rdtsc") <= 1
    record("seq", "10", path="a", env={**os.environ, "SIDE": "a"})
    assert "lengths differ" not in tally("diverge", "a", "b", status=1).stdout


def test_the_second_round_is_two_ticks_later():
    first, second = (int(headline(diverge("LL00", other, 1))[1]) for other in ("RL00", "LR00"))
    assert second == first + 2


def test_it_finds_an_indirect_call():
    assert line_marked("choices.c", "the indirect call") in headline(diverge("LL01", "LL10", 1))[2]


def test_inputs_that_change_no_branch_are_no_difference():
    assert "same path" in diverge("RR00", "XY22", 0)


def test_a_race_is_traced_to_the_check_that_it_fails():
    command = [program("threads.c", "-O0"), "race", "2000", "check"]
    record(*command, options=["--until-failure", "--seed", "1"], path="bad", status=1)
    assert any(record(*command, options=["--seed", seed], path="good", status=None).returncode == 0
               for seed in range(20))
    assert "taken turns differently" in tally("diverge", "good", "bad", status=1).stdout
    assert "same path" in tally("diverge", "bad", "bad").stdout


def test_other_programs_are_not_comparable_and_other_files_are_errors():
    record(program("greeter.S"), path="a")
    record("true", path="b")
    assert "not comparable" in tally("diverge", "a", "b", status=3).stdout
    assert "absent" in tally("diverge", "a", "absent", status=2).stderr
