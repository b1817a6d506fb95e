#include "cli/options/comparison_options.h"
#include "core/error.h"
#include "core/escape.h"
#include "core/json.h"
#include "core/scratch.h"
#include "core/text.h"
#include "report/diff/diff_text.h"
#include "report/diff/snapshot_file.h"

namespace tally::cli {
namespace {

class DiffCommand final : public Command {
 public:
  Description describe() const override {
    return {.name = "diff",
            .summary = "Compare two runs, in exact integers",
            .details =
                "Each of OLD and NEW is a trace, or a file written by 'tally stat --json'. Shows the change of each\n"
                "total and region and, between traces, of each function and line, largest first. Runs with\n"
                "different engines, CPU profiles or C libraries are not comparable.\n\n"
                "Exit status: 0 within the limits, or with none; 1 regressed; 2 an error, or a run that crashed;\n"
                "3 not comparable.",
            .examples = {"tally diff old.json new.json --fail-above 1%",
                         "tally diff old.tally new.tally --format markdown"}};
  }

  void declare(Options& options) override {
    options.positional("OLD", old_path_, "The run to compare against").required = true;
    options.positional("NEW", new_path_, "The run to judge").required = true;
    options.list("-e,--event", "EVENT", events_, "Compare only this event. May repeat");
    options.flag("--force", comparison_.rules.force, "Compare runs that are not comparable, or that crashed");
    comparison_.declare(options, {"text", "json", "markdown"});
  }

  int run() override {
    using report::diff::Verdict;
    const ProjectSources project(absolute_path("."));
    const report::diff::Snapshot before = report::diff::load_snapshot(old_path_, project);
    const report::diff::Snapshot after = report::diff::load_snapshot(new_path_, project);
    if (!comparison_.rules.force) check_endings(before.exit_status, after.exit_status);
    choose_events(before, after);
    const report::diff::Diff diff = compare(before, after, comparison_.rules);
    comparison_.write(render(diff));
    return diff.verdict == Verdict::pass        ? 0
           : diff.verdict == Verdict::regressed ? status_regressed
                                                : status_not_comparable;
  }

 private:
  // A run that ended early looks like a great improvement.
  void check_endings(int before, int after) const {
    const std::string remedy = "mend the run and measure it again, or pass --force";
    for (const auto& [path, status] : {std::pair(new_path_, after), std::pair(old_path_, before)}) {
      if (status <= 128) continue;
      throw Error(fmt::format("the program of {} crashed or was killed: signal {}", path, status - 128), remedy);
    }
    if (before == after) return;
    throw Error(fmt::format("the program of {} ended with status {}, and that of {} with {}", old_path_, before,
                            new_path_, after),
                remedy);
  }

  // An event's own name may have commas.
  void choose_events(const report::diff::Snapshot& before, const report::diff::Snapshot& after) {
    for (const std::string& list : events_) {
      const bool is_one = before.find(list) != nullptr || after.find(list) != nullptr;
      for (const std::string_view name : is_one ? std::vector<std::string_view>{list} : split(list, ',')) {
        comparison_.rules.events.emplace_back(trim(name));
      }
    }
  }

  std::string render(const report::diff::Diff& diff) const {
    const size_t rows = comparison_.rows();
    const std::string verdict = describe_verdict(diff);
    if (comparison_.format == "json") return dump_json(to_json(diff, rows)) + "\n";
    if (comparison_.format == "markdown")
      return to_markdown(diff, rows) + "Verdict: " + escape_markdown(verdict) + ".\n";
    const Palette paint = comparison_.palette();
    const Style style = diff.verdict == report::diff::Verdict::pass ? Style::green : Style::red;
    return to_text(diff, rows, paint) + paint(style, printable(verdict)) + "\n";
  }

  std::string old_path_;
  std::string new_path_;
  std::vector<std::string> events_;
  ComparisonOptions comparison_;
};

}  // namespace

std::unique_ptr<Command> diff_command() { return std::make_unique<DiffCommand>(); }

}  // namespace tally::cli
