"""Usage: run_unittest.py MODULE [PATTERN | -PATTERN]...

Runs the tests of a module of CPython's suite whose CLASS.METHOD matches a PATTERN, or all, and no -PATTERN. Each
outcome is printed at once, so a crash or a hang loses only the later ones."""

import os
import sys
import time
import unittest
from fnmatch import fnmatchcase

from test import support

# Some tests replace or close standard output.
REPORT = os.dup(1)


def short_name(test):
    return ".".join(test.id().replace(" ", "").split(".")[-2:])


class Result(unittest.TestResult):
    def say(self, text):
        if os.getpid() == self.pid:
            os.write(REPORT, f"{text}\n".encode(errors="backslashreplace"))

    def startTest(self, test):
        self.start, self.outcome = time.monotonic(), "PASS"
        self.say(f"=== RUN {short_name(test)}")

    def stopTest(self, test):
        self.say(f"--- {self.outcome}: {short_name(test)} ({time.monotonic() - self.start:.2f}s)")

    def note(self, test, outcome, text):
        self.say(text)
        if not isinstance(test, unittest.TestCase):  # the set-up of a class or module, which has no start or stop
            self.say(f"--- {outcome}: {short_name(test)}")
        elif self.outcome != "FAIL":
            self.outcome = outcome

    def addError(self, test, error):
        self.note(test, "FAIL", self._exc_info_to_string(error, test))

    addFailure = addError

    def addSubTest(self, test, subtest, error):
        if error:
            self.addError(test, error)

    def addSkip(self, test, reason):
        self.note(test, "SKIP", reason)


def flatten(suite):
    for test in suite:
        yield from flatten(test) if isinstance(test, unittest.TestSuite) else [test]


def main(module, *patterns):
    support.use_resources = []  # no network, large files or long computations
    support.verbose = 0
    wanted = [pattern for pattern in patterns if not pattern.startswith("-")] or ["*"]
    unwanted = [pattern[1:] for pattern in patterns if pattern.startswith("-")]
    __import__(f"test.{module}")
    tests = [test for test in flatten(unittest.defaultTestLoader.loadTestsFromModule(sys.modules[f"test.{module}"]))
             if any(fnmatchcase(short_name(test), pattern) for pattern in wanted)
             and not any(fnmatchcase(short_name(test), pattern) for pattern in unwanted)]
    if not tests:
        sys.exit(f"{module} has no such test")
    result = Result()
    result.pid = os.getpid()
    unittest.TestSuite(tests).run(result)


if __name__ == "__main__":
    main(*sys.argv[1:])
