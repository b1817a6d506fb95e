#include "pmu/values/totals.h"

#include <bit>

#include "core/text.h"
#include "pmu/sampler/recorder.h"

namespace tally::pmu::values {
namespace {

trace::SlotSet slots_like_negative_ints(const Pending& pending) {
  trace::SlotSet found = 0;
  for (size_t i = 0; i < trace::slot_count; ++i) {
    if (pending.values.numbers[i] >> 16 == 0xffff) found |= set_of(static_cast<trace::Slot>(i));
  }
  return found & pending.site->binding.slots & trace::call_slots;
}

}  // namespace

bool Totals::rejects(const Pending& pending) const {
  return sites_.query().rejects(sites_.scope(pending.site->event), pending.site->binding, pending.values,
                                pending.texts);
}

void Totals::add(ThreadCounts& row, Pending& pending) {
  const Site& site = *pending.site;
  Event& event = events_[site.event];
  const trace::ValueQuery::Scope scope = sites_.scope(site.event);
  if (scope.any() && !site.signature.is_declared) event.like_negative_ints |= slots_like_negative_ints(pending);
  const bool sums_bytes = job_.events[site.event].program->kind == events::ProgramEvent::allocated_bytes;
  const std::optional<uint64_t> weight =
      sites_.query().weigh(scope, site.binding, pending.values, pending.texts,
                           sums_bytes ? pending.values[trace::Slot::arg1] : 1, event.remarks);
  if (!weight) return;
  const uint64_t counted = trace::ValueQuery::add_up(*weight, 1, event.remarks);
  row.values[site.event] += counted;
  if (job_.recorder == nullptr) return;
  const uint64_t period = job_.periods.at(site.event);
  if (period == 1 || ++event.kept % period == 0) record(pending, std::min(counted, UINT64_MAX / period) * period);
}

void Totals::record(Pending& pending, uint64_t weight) {
  pending.sample.weight = weight;
  if (job_.values.keep) {
    pending.values.signature = pending.site->id;
    for (trace::StringId& text : pending.values.texts) {
      if (text != trace::StringId::empty) text = job_.recorder->writer().intern_string(pending.texts[trace::row(text)]);
    }
    pending.sample.values = &pending.values;
  }
  job_.recorder->record({&pending.sample, 1});
}

void Totals::describe(size_t index, Measurement& measurement) const {
  const Event& event = events_[index];
  const std::string& name = job_.events[index].name;
  for (std::string& note : sites_.query().notes(name, sites_.scope(index), event.remarks)) {
    measurement.notes.push_back(std::move(note));
  }
  const std::string expressions = job_.values.where.value_or("") + job_.values.weight.value_or("");
  if (event.like_negative_ints != 0 && expressions.find("int(") == std::string::npos) {
    measurement.notes.push_back(
        fmt::format("{0}: the type of {1} is not known, and some of its values look like negative ints; if it is an "
                    "int, write int({1})",
                    name, trace::slot_names.at(std::countr_zero(event.like_negative_ints))));
  }
  std::string gap = event.remarks.gap();
  if (event.doubtful != 0) {
    gap = fmt::format("the outcome of {} calls of the allocator could not be seen", group_digits(event.doubtful));
  }
  if (gap.empty()) return;
  measurement.counts[index].quality = Quality::incomplete;
  measurement.counts[index].note = std::move(gap);
}

}  // namespace tally::pmu::values
