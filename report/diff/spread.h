// How far counts move between runs of one command, and in which functions.
#pragma once

#include <span>

#include "report/diff/snapshot.h"

namespace tally::report::diff {

struct Spread {
  uint64_t least = UINT64_MAX;
  uint64_t most = 0;

  void add(uint64_t value);
  uint64_t width() const { return most - least; }
};

Spread spread_of(std::span<const uint64_t> values);

struct VaryingFunction {
  size_t event = 0;
  std::string module;
  std::string function;
  Spread spread;
};

// The self cost of each function, over all runs so far.
class FunctionSpreads {
 public:
  // The run must have been profiled.
  void add(const Snapshot& run);
  bool has_module(std::string_view name) const;
  // By event, and then widest first.
  std::vector<VaryingFunction> varying() const;

 private:
  using Key = std::tuple<size_t, std::string, std::string>;  // event, module and function
  std::map<Key, Spread> spreads_;
  uint64_t runs_ = 0;
};

}  // namespace tally::report::diff
