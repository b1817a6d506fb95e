#include <csignal>

#include "cli/pmucheck/commands.h"

int main(int argc, char** argv) {
  using namespace tally::cli;
  // If our parent left it ignored, the kernel would throw away how each check ended.
  std::signal(SIGCHLD, SIG_DFL);
  if (argc > 1 && std::string_view(argv[1]) == "compare") {
    return execute(*pmucheck_compare_command(), "pmucheck compare", {argv + 2, argv + argc});
  }
  return execute(*pmucheck_command(), "pmucheck", {argv + 1, argv + argc});
}
