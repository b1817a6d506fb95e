#include <algorithm>

#include "cli/commands/gate/runner.h"
#include "cli/options/comparison_options.h"
#include "core/error.h"
#include "core/files.h"
#include "core/log.h"
#include "core/output_guard.h"
#include "core/suggest.h"
#include "core/text.h"
#include "report/gate/baseline.h"
#include "report/gate/result.h"

namespace tally::cli {
namespace {

namespace gate = report::gate;

class GateCommand final : public Command {
 public:
  Description describe() const override {
    return {.name = "gate",
            .summary = "Run a suite of commands, and fail if their counts have grown",
            .details =
                "Runs each command deterministically, and compares its exact counts with a baseline file that is\n"
                "kept beside the suite. A change is reported with its function and line. A suite looks like this:\n\n"
                "  events = [\"instructions\"]\n"
                "  limit = \"0.1%\"\n"
                "  [benchmark.parse]\n"
                "  command = \"build/parse big.json\"\n\n"
                "Other keys are regions, directory, input, env, cpu_profile, engine, detail, exit_status, timeout\n"
                "and baseline.\n\n"
                "Exit status: 0 within the limits; 1 regressed; 2 an error, such as a crash or a missing baseline;\n"
                "3 not comparable.",
            .examples = {"tally gate --update", "tally gate perf/suite.toml --junit gate.xml"}};
  }

  void declare(Options& options) override {
    options.positional("SUITE", suite_path_, "The suite (default " + suite_path_ + ")");
    options.flag("--update", update_, "Measure twice, and write the baseline");
    options.list("--only", "NAME", only_, "Run only this benchmark. May repeat");
    options.count("-j,--jobs", "N", jobs_, "Run N benchmarks at once (default 1), if they share no file or port", 1);
    options.text("--baseline", "FILE", baseline_path_, "Use this baseline, and not the suite's");
    comparison_.declare(options, {"text", "json", "markdown", "junit"});
    options.text("--junit", "FILE", junit_path_, "Also write JUnit XML");
    options.text("--markdown", "FILE", markdown_path_, "Also write Markdown");
  }

  int run() override {
    const gate::Suite suite = gate::load_suite(suite_path_, comparison_.rules);
    if (baseline_path_.empty()) baseline_path_ = suite.baseline;
    gate::Baseline baseline = load_baseline();
    const std::vector<gate::Benchmark> benchmarks = choose(suite);
    if (update_) declare_output("--update", baseline_path_);
    for (const gate::Benchmark& benchmark : suite.benchmarks) {
      note_input(benchmark.input);
      note_arguments(benchmark.command, benchmark.directory);
    }

    const size_t jobs = jobs_.value_or(1);
    const std::vector<gate::Run> runs = run_benchmarks(benchmarks, jobs);
    const bool all_ran = std::ranges::all_of(runs, [](const gate::Run& run) { return run.counts.has_value(); });
    const std::vector<gate::Run> repeats = update_ && all_ran ? run_benchmarks(benchmarks, jobs) : runs;
    std::vector<gate::Result> results;
    for (size_t i = 0; i < benchmarks.size(); ++i) {
      const gate::Benchmark& benchmark = benchmarks[i];
      const auto* before = baseline.contains(benchmark.name) ? &baseline.at(benchmark.name) : nullptr;
      results.push_back(update_ ? judge_update(benchmark, before, runs[i], repeats[i])
                                : judge(benchmark, before, runs[i]));
      if (runs[i].counts) baseline[benchmark.name] = *runs[i].counts;
    }

    const gate::Status status = worst_status(results);
    if (status == gate::Status::updated) save_baseline(suite, baseline);
    if (update_ && status != gate::Status::updated) {
      std::erase_if(results, [](const gate::Result& result) { return result.status == gate::Status::updated; });
      log_line(baseline_path_ + " was not written, because of an error");
    }
    write_results(results);
    if (status == gate::Status::error) return status_error;
    if (status == gate::Status::regressed) return status_regressed;
    return status == gate::Status::not_comparable ? status_not_comparable : 0;
  }

 private:
  gate::Baseline load_baseline() const {
    if (path_exists(baseline_path_)) return gate::parse_baseline(read_file(baseline_path_), baseline_path_);
    if (update_) return {};
    throw Error("there is no baseline " + baseline_path_, "make one with --update, and commit it");
  }

  void save_baseline(const gate::Suite& suite, gate::Baseline& baseline) const {
    std::erase_if(baseline, [&](const auto& entry) {
      return std::ranges::count(suite.benchmarks, entry.first, &gate::Benchmark::name) == 0;
    });
    write_file(baseline_path_, gate::format_baseline(baseline));
    log_line("wrote " + baseline_path_);
  }

  std::vector<gate::Benchmark> choose(const gate::Suite& suite) const {
    std::vector<std::string> names;
    std::vector<gate::Benchmark> chosen;
    for (const gate::Benchmark& benchmark : suite.benchmarks) {
      names.push_back(benchmark.name);
      if (only_.empty() || std::ranges::count(only_, benchmark.name) != 0) chosen.push_back(benchmark);
    }
    for (const std::string& name : only_) {
      if (std::ranges::count(names, name) != 0) continue;
      throw Error(fmt::format("{} has no benchmark named '{}'", suite_path_, name),
                  suggest(name, names, "choose from " + join(names, ", ")));
    }
    return chosen;
  }

  void write_results(std::span<const gate::Result> results) const {
    const size_t rows = comparison_.rows();
    const std::string& format = comparison_.format;
    comparison_.write(format == "json"       ? to_json_text(results, rows)
                      : format == "markdown" ? to_markdown(results, rows)
                      : format == "junit"    ? to_junit(results, rows)
                                             : to_text(results, rows, comparison_.palette()));
    if (!junit_path_.empty()) write_file(junit_path_, to_junit(results, rows));
    if (!markdown_path_.empty()) write_file(markdown_path_, to_markdown(results, rows));
  }

  std::string suite_path_ = "tally-gate.toml";
  std::string baseline_path_;
  std::string junit_path_;
  std::string markdown_path_;
  std::vector<std::string> only_;
  std::optional<uint64_t> jobs_;
  bool update_ = false;
  ComparisonOptions comparison_;
};

}  // namespace

std::unique_ptr<Command> gate_command() { return std::make_unique<GateCommand>(); }

}  // namespace tally::cli
