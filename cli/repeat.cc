#include "cli/repeat.h"

#include <algorithm>
#include <csignal>

#include "core/escape.h"
#include "core/json.h"
#include "core/scratch.h"
#include "core/text.h"
#include "pmu/sampler/recording.h"
#include "report/diff/snapshot_file.h"

namespace tally::cli {
namespace {

constexpr size_t listed_function_limit = 10;

// The self cost of each function, over all runs so far.
class FunctionSpreads {
 public:
  void add(const report::diff::Snapshot& run) {
    std::map<Key, uint64_t> costs;
    for (size_t event = 0; event < run.events.size(); ++event) {
      for (const auto& [place, cost] : run.events[event].places.value()) {
        costs[{event, place.module, place.function}] += cost;
      }
    }
    for (const auto& [key, cost] : costs) spreads_.try_emplace(key, runs_ == 0 ? Spread{} : Spread{0, 0});
    for (auto& [key, spread] : spreads_) spread.add(costs[key]);
    ++runs_;
  }

  bool has_module(std::string_view name) const {
    return std::ranges::any_of(spreads_, [&](const auto& entry) { return std::get<1>(entry.first) == name; });
  }

  std::vector<VaryingFunction> varying() const {
    std::vector<VaryingFunction> functions;
    for (const auto& [key, spread] : spreads_) {
      if (spread.width() != 0) functions.push_back({std::get<0>(key), std::get<1>(key), std::get<2>(key), spread});
    }
    std::ranges::stable_sort(functions, {}, [](const auto& one) { return std::pair{one.event, ~one.spread.width()}; });
    return functions;
  }

 private:
  using Key = std::tuple<size_t, std::string, std::string>;  // event, module and function
  std::map<Key, Spread> spreads_;
  uint64_t runs_ = 0;
};

bool can_explain(const pmu::Job& job, const EngineOptions& engines) {
  const bool portable = std::ranges::all_of(job.events, [](const auto& event) { return event.portable.has_value(); });
  return replay::is_supported && portable && engines.allows_translation();
}

// A flat profile costs no more than counting, so every run takes one: a rare difference would not come again.
pmu::Measurement profile_once(pmu::Job job, const EngineOptions& engines, FunctionSpreads& functions) {
  const ScratchDirectory scratch;
  job.periods.assign(job.events.size(), 1);
  job.software.exact = pmu::SoftwareSettings::Exact::flat;
  pmu::Recording recording(scratch.file("run.tally"), pmu::make_trace_header(job), job);
  pmu::Measurement measurement = engines.measure(job);
  recording.finish(measurement);
  functions.add(report::diff::load_snapshot(scratch.file("run.tally")));
  return measurement;
}

Spread spread_of(std::span<const uint64_t> values) {
  Spread spread;
  for (const uint64_t value : values) spread.add(value);
  return spread;
}

std::string format_spread(const Spread& spread) {
  if (spread.width() == 0) return group_digits(spread.least) + " in every run";
  const double share = 100.0 * static_cast<double>(spread.width()) / static_cast<double>(spread.most);
  return fmt::format("{} to {}, a spread of {} ({:.3g}%)", group_digits(spread.least), group_digits(spread.most),
                     group_digits(spread.width()), share);
}

std::string format_varying_functions(const pmu::Job& job, std::span<const VaryingFunction> functions) {
  if (functions.empty()) return {};
  const size_t event = functions.front().event;
  const auto total = static_cast<size_t>(std::ranges::count(functions, event, &VaryingFunction::event));
  std::string text = fmt::format("\nFunctions whose own {} differ:\n\n", printable(job.events[event].name));
  for (const VaryingFunction& row : functions.first(std::min(total, listed_function_limit))) {
    text += fmt::format("  {} ({}): {}\n", printable(row.function), printable(row.module), format_spread(row.spread));
  }
  return total > listed_function_limit ? text + fmt::format("  and {} more\n", total - listed_function_limit) : text;
}

}  // namespace

InputMark::InputMark() : position_(::lseek(STDIN_FILENO, 0, SEEK_CUR)) {}

void InputMark::rewind() const {
  if (position_ >= 0) ::lseek(STDIN_FILENO, position_, SEEK_SET);
}

void Spread::add(uint64_t value) {
  least = std::min(least, value);
  most = std::max(most, value);
}

Repetition repeat_job(const pmu::Job& job, const EngineOptions& engines, PinOptions& pins, uint64_t runs) {
  Repetition result{.explained = can_explain(job, engines)};
  result.values.resize(job.events.size());
  FunctionSpreads functions;
  const InputMark input;
  for (uint64_t run = 1; run <= runs; ++run) {
    input.rewind();
    pmu::Job once = job;
    std::vector<std::string> inputs;
    pins.apply(once, result.explained ? &inputs : nullptr);
    const pmu::Measurement counted = result.explained ? profile_once(once, engines, functions) : engines.measure(once);
    result.unpinned_inputs.insert(inputs.begin(), inputs.end());
    for (size_t i = 0; i < job.events.size(); ++i) result.values[i].push_back(counted.counts[i].value);

    const int status = counted.exit_status;
    if (run == 1) result.first = counted;
    if (result.first.exit_status == 0 && status != 0) {
      result.first.exit_status = status;
      result.first.notes.push_back(fmt::format("the exit status is that of run {}", run));
    }
    if (status == 128 + SIGINT || status == 128 + SIGTERM || status == 128 + SIGHUP) break;
  }
  result.functions = functions.varying();
  if (functions.has_module("[vdso]")) result.unpinned_inputs.insert("the clock (through the vDSO)");
  return result;
}

std::string format_repetition(const pmu::Job& job, const Repetition& repetition) {
  const size_t runs = repetition.values.front().size();
  std::string text = fmt::format("\nThat was the first run. Over {} run{}:\n\n", runs, runs == 1 ? "" : "s");
  bool differ = !repetition.functions.empty();
  for (size_t i = 0; i < job.events.size(); ++i) {
    const Spread spread = spread_of(repetition.values[i]);
    differ |= spread.width() != 0;
    text += fmt::format("  {}: {}\n", printable(job.events[i].name), format_spread(spread));
  }
  if (!differ) return text;
  if (!repetition.explained) {
    return text + "\nTo see which functions differ, count only instructions or branches, with the translate engine.\n";
  }
  text += format_varying_functions(job, repetition.functions);
  if (repetition.unpinned_inputs.empty()) {
    return text + "\nThe program read no input that Tally knows to vary. Look for a file that changes between runs.\n";
  }
  text += "\nInputs that the program read, and that were not pinned:\n\n";
  for (const std::string& input : repetition.unpinned_inputs) text += fmt::format("  {}\n", printable(input));
  return text;
}

Json repetition_json(const pmu::Job& job, const Repetition& repetition) {
  Json document;
  document["runs"] = repetition.values.front().size();
  for (size_t i = 0; i < job.events.size(); ++i) {
    const Spread spread = spread_of(repetition.values[i]);
    Json& event = document["counts"][job.events[i].name];
    event["min"] = spread.least;
    event["max"] = spread.most;
    event["values"] = repetition.values[i];
  }
  if (!repetition.explained) return document;
  document["functions"] = Json::array();
  for (const VaryingFunction& function : repetition.functions) {
    Json& row = document["functions"].emplace_back();
    row["event"] = job.events[function.event].name;
    row["module"] = function.module;
    row["function"] = function.function;
    row["min"] = function.spread.least;
    row["max"] = function.spread.most;
  }
  document["unpinned_inputs"] = repetition.unpinned_inputs;
  return document;
}

}  // namespace tally::cli
