#include "pmu/modelled_alternative.h"

#include <fmt/core.h>

#include <algorithm>

#include "core/text.h"
#include "events/builtin_events.h"

namespace tally::pmu {
namespace {

constexpr std::pair<std::string_view, std::string_view> nearest_models[] = {
    {"cache-misses", "model-ll-misses"},           {"llc-load-misses", "model-ll-misses"},
    {"l1-dcache-load-misses", "model-l1d-misses"}, {"l1-icache-load-misses", "model-l1i-misses"},
    {"branch-misses", "model-branch-misses"},      {"cycles", "model-cycles"}};

}  // namespace

std::string modelled_alternative(const Job& job, size_t index, const Toolkit& toolkit) {
  const std::string name = to_lower(job.events[index].name);
  for (const auto& [hardware, model] : nearest_models) {
    if (hardware != name.substr(0, name.find(':'))) continue;
    Job other = job;
    other.events[index] = events::find_builtin_event(model).value();
    const auto has_it = [&](const auto& engine) { return engine->offer(other, index).quality.has_value(); };
    if (std::ranges::none_of(toolkit.engines, has_it)) break;
    if (job.records() && model == "model-ll-misses") return "use --config model-cache-miss, which models the caches";
    return fmt::format("use the event {}, which comes from a model", model);
  }
  return "";
}

}  // namespace tally::pmu
