#pragma once

#include <doctest/doctest.h>
#include <fmt/core.h>

#include <cstdlib>

#include "core/escape.h"
#include "core/scratch.h"

namespace tally::test {

// Compiles a file of tests/programs/symbols/ into `scratch`, and returns the program's path.
inline std::string compile(const ScratchDirectory& scratch, std::string_view compiler, std::string_view source) {
  std::string program = scratch.file("program");
  const std::string command = fmt::format("{} {}/programs/symbols/{} -o {}", compiler, quote_shell(TALLY_TESTS_DIR),
                                          source, quote_shell(program));
  REQUIRE_MESSAGE(std::system(command.c_str()) == 0, command);  // NOLINT(bugprone-command-processor)
  return program;
}

}  // namespace tally::test
