// The frames of a trace, grouped by the function that holds them.
#pragma once

#include "core/trace/catalog.h"

namespace tally::annotate {

struct TracedFunction {
  trace::ModuleId module{};
  uint64_t address = 0;  // where it starts or, if the trace does not say, its lowest frame
  std::string name;
  std::vector<trace::FrameId> frames;  // by address
};

class TracedFunctions {
 public:
  explicit TracedFunctions(const trace::Catalog& catalog);

  std::span<const TracedFunction> all() const { return functions_; }
  // Null for FrameId::none.
  const TracedFunction* of(trace::FrameId frame) const;

  // Those that a name or an address means; failing that, those into which a function of that name is inlined. Reports
  // of samples charge a function for its inlined copies too, so for them it gives both.
  std::vector<const TracedFunction*> find(std::string_view name, std::span<const trace::ModuleId> modules) const;
  // For suggestions.
  std::vector<std::string> plain_names() const;

 private:
  const trace::Catalog& catalog_;
  std::vector<TracedFunction> functions_;
  std::vector<uint32_t> index_of_frame_;
};

}  // namespace tally::annotate
