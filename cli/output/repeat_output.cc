#include "cli/output/repeat_output.h"

#include <algorithm>

#include "core/escape.h"
#include "core/json.h"
#include "core/text.h"
#include "report/diff/snapshot_file.h"

namespace tally::cli {
namespace {

using report::diff::Spread;
using report::diff::spread_of;
using report::diff::VaryingFunction;

constexpr size_t listed_function_limit = 10;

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

Repetition repeat_job(const pmu::Job& job, const EngineOptions& engines, const PinOptions& pins, uint64_t runs) {
  const bool explained = replay::can_profile(job) && engines.allows_translation();
  report::diff::FunctionSpreads functions;
  replay::RepeatPlan plan{runs, pins.pins(), [&](const pmu::Job& once) { return engines.measure(once); }};
  if (explained) plan.take_profile = [&](const std::string& path) { functions.add(report::diff::load_snapshot(path)); };
  Repetition result{replay::run_repeatedly(job, plan), explained};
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
