// Usage: tally_manual FOLDER. Writes the man pages and completions there, laid out as under /usr/share.

#include "cli/manual/manual.h"
#include "cli/pmucheck/commands.h"
#include "core/error.h"
#include "core/files.h"

namespace tally::cli::manual {
namespace {

Program tally_program() {
  Program program = {overview_page(
      {.name = "tally",
       .summary = "Count what programs do, exactly",
       .details = "Counts and profiles instructions, branches and rare events, with hardware counters or without.\n"
                  "Each figure names its engine and its quality. pmucheck(1) tests this machine's counters.\n\n"
                  "Temporary files go under TMPDIR. NO_COLOR switches colour off, and TALLY_LOG=off the log of\n"
                  "recent commands that 'tally bug-report' reads.",
       .examples = {"tally stat -- ./program", "tally record -e call:malloc -- ./program", "tally report"}})};
  for (const auto& command : all_commands()) {
    program.subcommands.push_back(page_of(*command, "tally " + command->describe().name));
  }
  return program;
}

Program pmucheck_program() {
  return {page_of(*pmucheck_command(), "pmucheck"), {page_of(*pmucheck_compare_command(), "pmucheck compare")}};
}

void write_manual(const Program& program, const std::string& share) {
  const auto write = [&](const char* folder, const std::string& name, const std::string& text) {
    make_directories(fmt::format("{}/{}", share, folder));
    write_file(fmt::format("{}/{}/{}", share, folder, name), text);
  };
  const std::string& name = program.page.title;
  write("man/man1", name + ".1", man_page(program.page, program));
  for (const Page& page : program.subcommands) write("man/man1", page_name(page) + ".1", man_page(page, program));
  write("bash-completion/completions", name, bash_completion(program));
  write("zsh/vendor-completions", "_" + name, zsh_completion(program));
  write("fish/vendor_completions.d", name + ".fish", fish_completion(program));
}

}  // namespace
}  // namespace tally::cli::manual

int main(int argc, char** argv) {
  using namespace tally::cli;
  try {
    if (argc != 2) throw tally::Error("usage: tally_manual FOLDER");
    manual::write_manual(manual::tally_program(), argv[1]);
    manual::write_manual(manual::pmucheck_program(), argv[1]);
    return 0;
  } catch (const std::exception& error) {
    fmt::print(stderr, "{}\n", error.what());
    return status_error;
  }
}
