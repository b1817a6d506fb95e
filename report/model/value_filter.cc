#include "report/model/value_filter.h"

#include <algorithm>

namespace tally::report {
namespace {

trace::SlotSet slots_of_events(trace::Reader& reader, std::span<const size_t> events) {
  trace::Visitor ignores_figures;
  reader.read(ignores_figures);
  trace::SlotSet slots = 0;
  for (const trace::Signature& signature : reader.catalog().signatures) {
    if (std::ranges::count(events, signature.event) != 0) slots |= signature.slots;
  }
  if (slots != 0) return slots;
  throw Error(fmt::format("--where and --weight need values, and {} has none for these events", reader.path()),
              "record calls, system calls, writes or allocations with --values");
}

}  // namespace

ValueFilter::ValueFilter(trace::Reader& reader, const Selection& selection, std::span<const size_t> events)
    : catalog_(reader.catalog()),
      query_(selection.where, selection.weight, slots_of_events(reader, events)),
      scopes_(catalog_.header.events.size()) {
  std::vector<trace::Signature> selected;
  for (const trace::Signature& signature : catalog_.signatures) {
    bindings_.push_back(query_.bind(signature));
    if (std::ranges::count(events, signature.event) == 0) continue;
    query_.widen(scopes_[signature.event], signature);
    selected.push_back(signature);
  }
  query_.check_names(selected);
}

std::optional<uint64_t> ValueFilter::weight_of(const trace::Sample& sample, trace::QueryRemarks& remarks) const {
  const trace::ValueQuery::Scope scope = scopes_[sample.event];
  if (!scope.any()) return sample.weight;
  static constexpr trace::Values missing{.unreadable = trace::all_slots};
  const trace::Values& values = sample.values != nullptr ? *sample.values : missing;
  const auto weight =
      query_.weigh(scope, bindings_[row(values.signature)], values, catalog_.strings, sample.weight, remarks);
  if (!weight || !scope.weight) return weight;
  return trace::ValueQuery::add_up(*weight, catalog_.header.events[sample.event].period, remarks);
}

std::vector<std::string> ValueFilter::notes(size_t event, const trace::QueryRemarks& remarks) const {
  return query_.notes(catalog_.header.events[event].name, scopes_[event], remarks);
}

}  // namespace tally::report
