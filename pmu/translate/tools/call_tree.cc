#include "pmu/translate/tools/call_tree.h"

#include <algorithm>

namespace tally::pmu::translate {

CallTree::Path CallTree::path_below(Path parent, uint32_t function) {
  if (regions_only_ && functions_[function].regions.empty()) return parent;
  const Path path = paths_.child(parent, function);
  figures_.resize(size() * figures_per_path(clocks_));
  return path;
}

uint32_t CallTree::edge_number(uint64_t return_address, uint32_t callee) {
  // An address and a function do not fit in one key together, so keys can collide. The next key is tried then.
  for (uint64_t key = return_address ^ callee * spread;; ++key) {
    uint32_t number = edge_numbers_.find(key);
    if (number == 0) {
      edges_.push_back({return_address, callee});
      number = edge_numbers_[key] = static_cast<uint32_t>(edges_.size());
    }
    if (edges_[number - 1].return_address == return_address && edges_[number - 1].callee == callee) return number - 1;
  }
}

void CallTree::flush(RecentCall& call) {
  if (call.count == 0) return;
  if (!regions_only_) edges_[call.edge].count += call.count;
  call.count = 0;
}

void CallTree::flush_calls() {
  for (RecentCall& call : recent_) flush(call);
}

void CallTree::fit_recent_calls() {
  constexpr size_t most_recent_calls = 1 << 14;
  if (recent_.size() >= std::min<size_t>(size_t{size()} * 4, most_recent_calls)) return;
  flush_calls();
  recent_.assign(recent_.size() * 4, {});
}

[[gnu::noinline]] void CallTree::replace(RecentCall& call, Path parent, uint32_t function, uint64_t return_address) {
  flush(call);
  call = {.return_address = return_address,
          .parent = parent,
          .function = function,
          .path = path_below(parent, function),
          .edge = regions_only_ ? 0 : edge_number(return_address, function),
          .is_stub = functions_[function].is_stub,
          .role = functions_[function].role};
}

}  // namespace tally::pmu::translate
