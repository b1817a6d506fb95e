// --where and --weight, on the values that a trace has kept.
#pragma once

#include "core/trace/reader.h"
#include "core/trace/value_query.h"
#include "report/model/query.h"

namespace tally::report {

class ValueFilter {
 public:
  // `events` are the selected ones. Reads the trace once, for its signatures. Throws on a bad expression, and if the
  // trace has no values.
  ValueFilter(trace::Reader& reader, const Selection& selection, std::span<const size_t> events);

  // Nothing if the sample is left out.
  std::optional<uint64_t> weight_of(const trace::Sample& sample, trace::QueryRemarks& remarks) const;
  bool weighs(size_t event) const { return scopes_[event].weight; }
  std::vector<std::string> notes(size_t event, const trace::QueryRemarks& remarks) const;

 private:
  const trace::Catalog& catalog_;
  trace::ValueQuery query_;
  std::vector<trace::ValueQuery::Scope> scopes_;      // by event
  std::vector<trace::ValueQuery::Binding> bindings_;  // by signature
};

}  // namespace tally::report
