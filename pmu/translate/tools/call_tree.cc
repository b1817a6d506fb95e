#include "pmu/translate/tools/call_tree.h"

#include <algorithm>

namespace tally::pmu::translate {
namespace {

// If several of its jumps can have led there, the function stands for itself.
trace::FrameId tail_call_site(const FunctionFacts& caller, trace::FrameId callee) {
  for (const trace::FrameId target : {callee, trace::FrameId::none}) {
    const auto count = std::ranges::count(caller.tail_calls, target, &TailCall::callee);
    if (count == 1) return std::ranges::find(caller.tail_calls, target, &TailCall::callee)->site;
    if (count > 1) break;
  }
  return caller.frame;
}

}  // namespace

trace::FrameId CallTree::own_site(Path caller, uint32_t callee, uint64_t return_address) const {
  trace::FrameId site{};
  if (return_address != 0) {
    site = find_own_site_(return_address);
  } else if (caller >= first_path && functions_[(*this)[caller].function].is_own) {
    site = tail_call_site(functions_[(*this)[caller].function], functions_[callee].frame);
  }
  return site != trace::FrameId::none ? site : (*this)[caller].site;
}

CallTree::Path CallTree::path_below(Path parent, uint32_t function, uint64_t return_address) {
  if (regions_only_ && functions_[function].regions.empty()) return parent;
  uint32_t label = function;
  if (find_own_site_) {
    const trace::FrameId site = own_site(parent, function, return_address);
    if (parent >= first_path && functions_[(*this)[parent].function].regions.empty()) parent = paths_.parent(parent);
    uint32_t& number = call_numbers_[IntegerMap::pair(function, trace::row(site))];
    if (number == 0) {
      number = static_cast<uint32_t>(calls_.size());
      calls_.emplace_back(function, site);
    }
    label = number;
  }
  const Path path = paths_.child(parent, label);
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
          .path = path_below(parent, function, return_address),
          .edge = regions_only_ ? 0 : edge_number(return_address, function),
          .is_stub = functions_[function].is_stub,
          .role = functions_[function].role};
}

}  // namespace tally::pmu::translate
