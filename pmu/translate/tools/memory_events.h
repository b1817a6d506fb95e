// What `loads`, `stores` and the model-* events need of translation.
#pragma once

#include "pmu/engine.h"
#include "pmu/translate/code/codegen_options.h"

namespace tally::pmu::translate {

// Nothing unless job.events[index] is a modelled event that cannot be had.
std::optional<Offer> refusal_to_model(const Job& job, size_t index, const CodegenOptions& codegen);

// Turns on as little as the event needs. Returns whether that has changed anything.
bool prepare_for_event(events::Portable event, CodegenOptions& codegen);
// Turns on as little as job.events[indices] need. Throws if the job's geometry is not valid.
void prepare_for_events(const Job& job, std::span<const size_t> indices, CodegenOptions& codegen);

}  // namespace tally::pmu::translate
