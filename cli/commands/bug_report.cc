#include <gnu/libc-version.h>

#include <algorithm>

#include "cli/command.h"
#include "core/error.h"
#include "core/escape.h"
#include "core/files.h"
#include "core/host/facts.h"
#include "core/journal.h"
#include "core/json.h"
#include "core/output_file.h"
#include "core/process/stop_request.h"
#include "core/process/subprocess.h"
#include "core/scratch.h"
#include "core/text.h"
#include "core/version.h"

namespace tally::cli {
namespace {

constexpr uint64_t pmucheck_time_limit = 120'000'000'000;
constexpr size_t bundled_log_lines = 300;

struct BundlePart {
  std::string title;
  std::string summary;
  std::string body;
};

std::string distribution_name() {
  const std::string release = try_read_file("/etc/os-release").value_or("");
  constexpr std::string_view key = "PRETTY_NAME=";
  for (const std::string_view line : split(release, '\n')) {
    if (!line.starts_with(key)) continue;
    std::string name(line.substr(key.size()));
    std::erase(name, '"');
    return name;
  }
  return "unknown";
}

BundlePart versions_part(const host::Facts& facts) {
  return {"Versions", "Tally, its compiler, libc, the kernel and the distribution",
          fmt::format("tally {}\ncompiler {}\nglibc {}\nkernel {}\ndistribution {}", version(), __VERSION__,
                      ::gnu_get_libc_version(), facts.kernel.release, distribution_name())};
}

BundlePart host_part(const host::Facts& facts) {
  return {"Host", "CPU, hypervisor, container, sysctls and privileges", dump_json(host::to_json(facts))};
}

std::string run_pmucheck() {
  const std::string beside = process::program_beside_own("pmucheck");
  const ScratchDirectory scratch;
  const std::string output = scratch.file("output");
  const process::StopSignals signals(std::nullopt);
  process::Subprocess pmucheck({.arguments = {path_exists(beside) ? beside : "pmucheck"},
                                .variables = {{"TALLY_LOG", "off"}},
                                .output = output,
                                .errors = output,
                                .time_limit = pmucheck_time_limit});
  std::optional<process::Subprocess::Ending> ending;
  while (!(ending = pmucheck.poll())) process::pause_between_polls();
  return read_file(output) + (ending->timed_out ? "\ntimed out" : fmt::format("\nexit status {}", ending->status));
}

BundlePart pmucheck_part() {
  try {
    return {"pmucheck", "its verdict on this machine", hide_environment(run_pmucheck())};
  } catch (const Error& error) {
    if (error.exit_status() == 0) throw;
    return {"pmucheck", "missing, since it could not be run", hide_environment(error.what())};
  }
}

BundlePart log_part() {
  const std::string journal = read_journal();
  std::vector<std::string> lines;
  for (const std::string_view line : split(trim(journal), '\n')) {
    if (!line.empty()) lines.emplace_back(line);
  }
  const auto recent = std::span(lines).last(std::min(lines.size(), bundled_log_lines));
  return {"Recent commands", fmt::format("{} lines of errors and decisions, which may name your files", recent.size()),
          hide_environment(join(recent, "\n"))};
}

BundlePart environment_part() {
  std::vector<std::string> names;
  for (char** entry = environ; *entry != nullptr; ++entry) names.emplace_back(split(*entry, '=').front());
  std::ranges::sort(names);
  return {"Environment", fmt::format("the names of {} variables, and not their values", names.size()),
          join(names, "\n")};
}

std::string list_parts(std::span<const BundlePart> parts) {
  std::string text;
  for (const BundlePart& part : parts) text += fmt::format("- {}: {}\n", part.title, part.summary);
  return text;
}

// The bodies are indented code, which no content can close early as it could a fence.
std::string bundle_as_markdown(std::span<const BundlePart> parts) {
  std::string text = "# Tally bug report\n\n" + list_parts(parts);
  for (const BundlePart& part : parts) {
    text += fmt::format("\n## {}\n\n", part.title);
    for (const std::string_view line : split(part.body, '\n')) text += fmt::format("    {}\n", printable(line));
  }
  return text;
}

class BugReportCommand final : public Command {
 public:
  Description describe() const override {
    return {.name = "bug-report",
            .summary = "Bundle what a bug report needs into one file",
            .details =
                "Writes versions, host facts, pmucheck's result and the log of recent commands as Markdown, and\n"
                "lists what the file holds. The values of environment variables are left out. Nothing is sent\n"
                "anywhere: read the file, then attach it to your report.\n\n"
                "Exit status: 0, or 2 on an error.",
            .examples = {"tally bug-report", "tally bug-report -o - | less"}};
  }

  void declare(Options& options) override {
    options.text("-o,--output", "FILE", output_, "Where to write; - is standard output (default " + output_ + ")");
  }

  int run() override {
    const host::Facts facts = host::read_facts();
    const std::vector parts = {versions_part(facts), host_part(facts), pmucheck_part(), log_part(), environment_part()};
    if (output_ == "-") {
      write_all(STDOUT_FILENO, bundle_as_markdown(parts), "to standard output");
      return 0;
    }
    write_file(output_, bundle_as_markdown(parts), private_mode);
    fmt::print("Wrote {}, which holds:\n{}Read it before you share it.\n", printable(output_), list_parts(parts));
    return 0;
  }

 private:
  std::string output_ = "tally-bug-report.md";
};

}  // namespace

std::unique_ptr<Command> bug_report_command() { return std::make_unique<BugReportCommand>(); }

}  // namespace tally::cli
