#pragma once

#include "core/trace/catalog.h"
#include "core/trace/container.h"

namespace tally::trace {

// Receives a trace's figures in batches, which last for the call. The ids in them are already in the catalog.
class Visitor {
 public:
  virtual ~Visitor() = default;

  virtual void samples(std::span<const Sample> /*batch*/) {}
  virtual void path_costs(std::span<const PathCost> /*batch*/) {}
  virtual void instruction_costs(std::span<const InstructionCost> /*batch*/) {}
  virtual void call_edges(std::span<const CallEdge> /*batch*/) {}
  // A message that was given to Writer::add_message. It is aligned for Cap'n Proto.
  virtual void message(MessageKind /*kind*/, Bytes /*message*/) {}
};

// Streams a trace: memory grows with the catalog, not with the number of samples. A foreign, newer or corrupt file
// throws. One that was cut short reads as far as it goes, and its catalog is not `complete`. The costs of any one
// event, in rows of any one kind, sum to less than 2^64.
class Reader {
 public:
  // Reads the header.
  explicit Reader(const std::string& path);

  const std::string& path() const { return file_.path(); }
  const Catalog& catalog() const { return catalog_; }
  Catalog take_catalog() && { return std::move(catalog_); }

  // Reads to the end, filling the catalog on the way. Each later call passes the same batches again.
  void read(Visitor& visitor);

 private:
  ContainerReader file_;
  Catalog catalog_;
  uint64_t body_start_ = 0;
  bool catalog_is_filled_ = false;
};

}  // namespace tally::trace
