#include <algorithm>
#include <cstdio>

#include "cli/command.h"
#include "core/log.h"
#include "core/suggest.h"
#include "core/version.h"

namespace tally::cli {
namespace {

void print_overview(std::FILE* out, const std::vector<std::unique_ptr<Command>>& commands) {
  fmt::print(out, "Tally counts what programs do, exactly.\n\nUsage: tally COMMAND [OPTIONS]\n\nCommands:\n");
  for (const auto& command : commands) {
    const Description description = command->describe();
    fmt::print(out, "  {:<12}{}\n", description.name, description.summary);
  }
  fmt::print(out, "\nRun 'tally COMMAND --help' for its options, and 'pmucheck' to test this machine's counters.\n");
}

int finish_output() {
  if (std::fflush(stdout) == 0 && std::ferror(stdout) == 0) return 0;
  log_line("error: cannot write to standard output");
  return status_error;
}

int dispatch(std::vector<std::string> arguments) {
  const auto commands = all_commands();
  if (arguments.empty()) {
    print_overview(stderr, commands);
    return status_error;
  }
  if (arguments.size() > 1 && arguments[0] == "help") arguments = {arguments[1], "--help"};
  if (arguments.size() > 1 && (arguments[0] == "-v" || arguments[0] == "--verbose")) {
    std::swap(arguments[0], arguments[1]);
  }
  const std::string name = arguments[0];
  if (name == "help" || name == "--help" || name == "-h") {
    print_overview(stdout, commands);
    return finish_output();
  }
  if (name == "--version") {
    fmt::print("tally {}\n", version());
    return finish_output();
  }

  std::vector<std::string> names;
  for (const auto& command : commands) {
    names.push_back(command->describe().name);
    if (names.back() == name) return execute(*command, "tally " + name, {arguments.begin() + 1, arguments.end()});
  }
  log_line(fmt::format("error: unknown command '{}'", name));
  log_line("remedy: " + suggest(name, names, "see 'tally --help'"));
  return status_error;
}

}  // namespace
}  // namespace tally::cli

int main(int argc, char** argv) { return tally::cli::dispatch({argv + 1, argv + argc}); }
