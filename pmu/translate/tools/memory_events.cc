#include "pmu/translate/tools/memory_events.h"

#include <algorithm>

#include "pmu/tracing/software_counts.h"

namespace tally::pmu::translate {

std::optional<Offer> refusal_to_model(const Job& job, size_t index, const CodegenOptions& codegen) {
  const std::optional<events::Portable> event = job.events[index].portable;
  if (!event || !is_modelled(*event)) return std::nullopt;
  if (codegen.find_accesses == nullptr) return Offer::none("this program is built without the models", "use tally");
  const auto watches_reads = [](const events::Event& other) {
    return other.program && other.program->kind == events::ProgramEvent::access;
  };
  if (event == events::Portable::model_branch_misses && std::ranges::any_of(job.events, watches_reads)) {
    return Offer::none("the model reads the targets of indirect branches, which an access: event could count",
                       "measure the two in runs of their own");
  }
  return std::nullopt;
}

bool prepare_for_event(events::Portable event, CodegenOptions& codegen) {
  if (!counts_memory_use(event) && !is_modelled(event)) return false;
  const bool had_memory = std::exchange(codegen.counts_memory, true);
  bool& model = event == events::Portable::model_branch_misses ? codegen.model.branches : codegen.model.caches;
  return (is_modelled(event) && !std::exchange(model, true)) || !had_memory;
}

void prepare_for_events(const Job& job, std::span<const size_t> indices, CodegenOptions& codegen) {
  for (const size_t index : indices) prepare_for_event(*job.events[index].portable, codegen);
  codegen.model.geometry = parse_cache_geometry(job.software.model);
}

}  // namespace tally::pmu::translate
