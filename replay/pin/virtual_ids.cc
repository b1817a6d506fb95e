#include "replay/pin/virtual_ids.h"

#include <unistd.h>

#include <cstdlib>

namespace tally::replay {
namespace {

constexpr int first_virtual_id = 5'000'000;

}  // namespace

VirtualIds::VirtualIds() {
  // Its group and session have ids of their own here, whether or not it leads them.
  add(Tid{::getpid()});
  for (const int group : {::getpgrp(), ::getsid(0)}) {
    to_real_[first_virtual_id + static_cast<int>(to_real_.size())] = group;
    if (group > 0) to_visible_.try_emplace(group, to_real_.rbegin()->first);
  }
  first_in_program_ = newest() + 1;
}

void VirtualIds::add(Tid tid) {
  const int id = first_virtual_id + static_cast<int>(to_real_.size());
  to_real_[id] = raw(tid);
  to_visible_[raw(tid)] = id;
}

int VirtualIds::translate(const std::map<int, int>& ids, int id) {
  if (id == INT32_MIN || id == -1) return id;
  const auto found = ids.find(std::abs(id));
  if (found == ids.end()) return id;
  return id < 0 ? -found->second : found->second;
}

bool VirtualIds::is_in_program(int id) const { return visible(id) >= first_in_program_ && visible(id) <= newest(); }

}  // namespace tally::replay
