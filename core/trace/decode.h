#pragma once

#include "core/trace/reader.h"

namespace tally::trace {

// From Cap'n Proto messages to rows, checking every size and id. A fault is reported through `file`.
class Decoder {
 public:
  Decoder(const ContainerReader& file, Catalog& catalog) : file_(file), catalog_(catalog) {}

  // These add to the catalog.
  void header(Bytes message);
  void tables(Bytes message);
  void summary(Bytes message);

  // The rows last until the next call.
  std::span<const Sample> samples(Bytes message);
  std::span<const PathCost> path_costs(Bytes message);
  std::span<const InstructionCost> instruction_costs(Bytes message);
  std::span<const CallEdge> call_edges(Bytes message);

 private:
  template <typename Root, typename Body>
  void parse(Bytes message, const Body& body);

  const ContainerReader& file_;
  Catalog& catalog_;
  std::vector<Sample> samples_;
  std::vector<CounterValue> counters_;
  std::vector<Values> values_;
  std::vector<PathCost> path_costs_;
  std::vector<InstructionCost> instruction_costs_;
  std::vector<uint64_t> costs_;
  std::vector<CallEdge> call_edges_;
};

}  // namespace tally::trace
