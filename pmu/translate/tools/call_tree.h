// One thread's costs and calls, by call path and by call site.
#pragma once

#include <functional>
#include <span>

#include "core/tree_index.h"
#include "pmu/translate/tools/function_facts.h"

namespace tally::pmu::translate {

class CallTree {
 public:
  using Path = uint32_t;
  // `lost` is for code whose callers are not known.
  static constexpr Path root = 0, lost = 1, first_path = 2;
  struct Node {
    Path parent = root;
    uint32_t function = 0;
    uint64_t calls = 0;
    trace::FrameId site{};  // see keep_only_own_sites()
  };
  // The calls from one place to one function. The address is 0 where no call instruction led to the function.
  struct Edge {
    uint64_t return_address;
    uint32_t callee;
    uint64_t count = 0;
    trace::FrameId site{};
  };
  // A call that was made lately, so that the next one like it needs a single look-up.
  struct RecentCall {
    uint64_t return_address = 0;
    Path parent = root;
    uint32_t function = UINT32_MAX;
    Path path = root;
    uint32_t edge = 0;
    uint32_t count = 0;  // not yet added to the edge
    bool is_stub = false;
    StackRole role = StackRole::none;
  };

  // With `regions_only` there are no edges, and paths hold no other functions than regions'.
  CallTree(const Functions& functions, size_t clocks, bool regions_only)
      : functions_(functions),
        clocks_(clocks),
        regions_only_(regions_only),
        figures_(first_path * figures_per_path(clocks)) {}

  // From now on a path holds only the regions' functions, the last call from the project's own source, and the
  // function that runs. That bounds the tree. `find` gives the frame of an own call from its return address, or none.
  void keep_only_own_sites(std::function<trace::FrameId(uint64_t)> find) { find_own_site_ = std::move(find); }

  // Children come after their parents.
  Path size() const { return paths_.size(); }
  Node operator[](Path path) const {
    const uint32_t label = path < first_path ? 0 : paths_.label(path);
    const auto [function, site] = find_own_site_ ? calls_[label] : std::pair(label, trace::FrameId::none);
    return {paths_.parent(path), function, figures_[path * figures_per_path(clocks_) + clocks_], site};
  }
  // Its own, without its children's; one for each clock.
  std::span<uint64_t> costs(Path path) { return {figures_.data() + path * figures_per_path(clocks_), clocks_}; }
  // The distance from one path's costs to the next's. Its number of calls lies in between, in the same cache line.
  static constexpr size_t figures_per_path(size_t clocks) { return clocks + 1; }
  std::vector<Edge>& edges() { return edges_; }

  Path path_below(Path parent, uint32_t function, uint64_t return_address);
  [[gnu::always_inline]] const RecentCall& count_call(Path parent, uint32_t function, uint64_t return_address) {
    const uint64_t mixed = (return_address ^ uint64_t{function} << 20) * spread >> 40;
    RecentCall& call = recent_[(mixed + parent) & (recent_.size() - 1)];
    if (call.return_address != return_address || call.parent != parent || call.function != function ||
        call.count == UINT32_MAX) {
      replace(call, parent, function, return_address);
    }
    ++call.count;
    if (call.path != parent) ++figures_[call.path * figures_per_path(clocks_) + clocks_];
    return call;
  }
  // Lets the table of recent calls grow with the tree.
  void fit_recent_calls();
  // Brings the numbers of calls in the edges up to date.
  void flush_calls();

 private:
  static constexpr uint64_t spread = 0x9e3779b97f4a7c15;

  void replace(RecentCall& call, Path parent, uint32_t function, uint64_t return_address);
  trace::FrameId own_site(Path caller, uint32_t callee, uint64_t return_address) const;
  void flush(RecentCall& call);
  uint32_t edge_number(uint64_t return_address, uint32_t callee);

  const Functions& functions_;
  size_t clocks_;
  bool regions_only_;
  TreeIndex paths_{first_path};
  std::vector<uint64_t> figures_;
  // With this, a path's label is not its function but an index of `calls_`.
  std::function<trace::FrameId(uint64_t)> find_own_site_;
  std::vector<std::pair<uint32_t, trace::FrameId>> calls_{1};  // function and site
  IntegerMap call_numbers_;
  std::vector<Edge> edges_;
  IntegerMap edge_numbers_;
  std::vector<RecentCall> recent_ = std::vector<RecentCall>(256);  // a power of two
};

}  // namespace tally::pmu::translate
