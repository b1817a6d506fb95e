#include "pmu/perf_import/import.h"

#include "cli/command.h"
#include "cli/output/recording_text.h"
#include "core/error.h"
#include "core/escape.h"
#include "core/files.h"
#include "core/log.h"
#include "core/output_guard.h"
#include "core/text.h"

namespace tally::cli {
namespace {

class ImportCommand final : public Command {
 public:
  Description describe() const override {
    return {.name = "import",
            .summary = "Convert a perf.data file to a trace",
            .details =
                "Stacks are unwound and named from the programs and libraries on this machine, so import a\n"
                "recording where it was made, and before rebuilding. A file that has changed since gives no names.\n\n"
                "Exit status: 0, or 2 on an error.",
            .examples = {"perf record --call-graph dwarf ./server && tally import && tally report",
                         "tally import old.data -o old.tally"}};
  }

  void declare(Options& options) override {
    options.positional("FILE", input_, "The recording (default: perf.data)");
    options.text("-o,--output", "FILE", output_, "The trace to write (default: the next profile_NNNN.tally)");
  }

  int run() override {
    note_input(input_, "the recording");
    const pmu::perf_import::Imported imported = pmu::perf_import::import_perf_data(input_, output_);
    for (size_t i = 0; i < imported.header.events.size(); ++i) {
      const trace::EventTotal& total = imported.summary.totals[i];
      if (total.quality != Quality::incomplete) continue;
      log_line(fmt::format("warning: {} is incomplete: {}", imported.header.events[i].name, total.note));
    }
    const std::string truncated =
        imported.truncated_samples == 0
            ? ""
            : fmt::format(", {} with truncated stacks", group_digits(imported.truncated_samples));
    fmt::print(stderr, "Wrote {} samples to {}{}.\n{}", group_digits(imported.samples), printable(imported.path),
               truncated, how_to_see(imported.path));
    return 0;
  }

 private:
  std::string input_ = "perf.data";
  std::string output_;
};

}  // namespace

std::unique_ptr<Command> import_command() { return std::make_unique<ImportCommand>(); }

}  // namespace tally::cli
