#include "replay/replayer/replay_state.h"

namespace tally::replay {

void ReplayState::forget(const std::function<bool(const ReplayThread&)>& is_dead) {
  std::erase_if(threads, [&](const auto& entry) { return is_dead(entry.second); });
  std::set<uint64_t> in_use;
  for (const auto& [number, replayed] : threads) in_use.insert(replayed.space);
  std::erase_if(spaces, [&](const auto& entry) { return !in_use.contains(entry.first); });
}

}  // namespace tally::replay
