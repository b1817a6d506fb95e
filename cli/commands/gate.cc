#include <algorithm>

#include "cli/commands/gate/runner.h"
#include "cli/options/comparison_options.h"
#include "core/error.h"
#include "core/files.h"
#include "core/log.h"
#include "core/output_guard.h"
#include "core/scratch.h"
#include "core/suggest.h"
#include "core/text.h"
#include "report/gate/baseline.h"
#include "report/gate/clock_check.h"
#include "report/gate/detail.h"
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
                "Other keys are regions, judge, setup, warm_up, directory, checkout, input, env, cpu_profile,\n"
                "engine, model, detail, exit_status, timeout and baseline.\n\n"
                "Exit status: 0 within the limits; 1 regressed; 2 an error, such as a crash or a missing baseline;\n"
                "3 not comparable.",
            .examples = {"tally gate --update", "tally gate perf/suite.toml --junit gate.xml"}};
  }

  void declare(Options& options) override {
    options.positional("SUITE", suite_path_, "The suite (default " + suite_path_ + ")");
    options.flag("--update", update_,
                 "Check that each count repeats, and does not follow the clock, and write the baseline");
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
    if (update_) {
      declare_output("--update", baseline_path_);
      declare_output("--update", gate::detail_path(baseline_path_));
    }
    for (const gate::Benchmark& benchmark : suite.benchmarks) {
      note_input(benchmark.input);
      note_arguments(benchmark.command, benchmark.directory);
    }

    const RunnerOptions options = {.jobs = jobs_.value_or(1), .unlisted = own_files(suite)};
    const gate::Measure measure = [&](std::span<const gate::Benchmark> some) { return run_benchmarks(some, options); };
    const std::vector<gate::Run> runs = measure(benchmarks);
    const bool all_ran = std::ranges::all_of(runs, [](const gate::Run& run) { return run.counts.has_value(); });
    const std::vector<gate::Run> repeats = update_ && all_ran ? measure(benchmarks) : std::vector<gate::Run>();
    std::vector<gate::Result> results;
    for (size_t i = 0; i < benchmarks.size(); ++i) {
      const gate::Benchmark& benchmark = benchmarks[i];
      const auto* before = baseline.contains(benchmark.name) ? &baseline.at(benchmark.name) : nullptr;
      results.push_back(update_ ? judge_update(benchmark, before, runs[i], repeats.empty() ? runs[i] : repeats[i])
                                : judge(benchmark, before, runs[i]));
    }

    if (update_ && worst_status(results) != gate::Status::updated) {
      std::erase_if(results, [](const gate::Result& result) { return result.status == gate::Status::updated; });
      log_line(baseline_path_ + " was not written, because of an error");
    } else {
      refuse_clock_followers(benchmarks, runs, measure, results);
      if (update_) save_baseline(suite, runs, results, baseline);
    }
    const gate::Status status = worst_status(results);
    write_results(results);
    if (status == gate::Status::error) return status_error;
    if (status == gate::Status::regressed) return status_regressed;
    return status == gate::Status::not_comparable ? status_not_comparable : 0;
  }

 private:
  gate::Baseline load_baseline() const {
    if (path_exists(baseline_path_)) return gate::load_baseline(baseline_path_);
    if (update_) return {};
    throw Error("there is no baseline " + baseline_path_, "make one with --update, and commit it");
  }

  std::vector<std::string> own_files(const gate::Suite& suite) const {
    std::vector<std::string> paths;
    for (const std::string& path :
         {suite.baseline, gate::detail_path(suite.baseline), baseline_path_, gate::detail_path(baseline_path_),
          junit_path_, markdown_path_, comparison_.output}) {
      if (!path.empty() && path != "-") paths.push_back(absolute_path(path));
    }
    return paths;
  }

  // A gain is checked too, since a harness may have begun to follow the clock.
  void refuse_clock_followers(std::span<const gate::Benchmark> benchmarks, std::span<const gate::Run> runs,
                              const gate::Measure& measure, std::span<gate::Result> results) const {
    std::vector<const report::diff::Snapshot*> suspects(runs.size());
    for (size_t i = 0; i < runs.size(); ++i) {
      if (update_ || results[i].has_gained) suspects[i] = &*runs[i].counts;
    }
    for (size_t i = 0; const std::string& refusal : gate::find_clock_followers(benchmarks, suspects, measure)) {
      gate::Result& result = results[i++];
      if (!refusal.empty()) result = {.name = result.name, .message = refusal, .wall_time = result.wall_time};
    }
  }

  // Those that were refused lose their entries, and so fail every later gate. The others need not wait for them.
  void save_baseline(const gate::Suite& suite, std::span<const gate::Run> runs, std::span<const gate::Result> results,
                     gate::Baseline& baseline) const {
    std::erase_if(baseline, [&](const auto& entry) {
      return std::ranges::count(suite.benchmarks, entry.first, &gate::Benchmark::name) == 0;
    });
    std::vector<std::string> refused;
    for (size_t i = 0; i < results.size(); ++i) {
      baseline[results[i].name] = *runs[i].counts;
      if (results[i].status != gate::Status::updated) baseline.erase(refused.emplace_back(results[i].name));
    }
    if (refused.size() == results.size()) return log_line(baseline_path_ + " was not written, because of an error");
    gate::save_baseline(baseline, baseline_path_);
    log_line("wrote " + baseline_path_ + (refused.empty() ? "" : ", without " + join(refused, ", ")));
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
