#include "pmu/probes/watched_contents.h"

namespace tally::pmu::probes {

std::optional<uint64_t> WatchedContents::read(const process::Memory& memory, AddressRange range) {
  uint64_t contents = 0;
  const std::span bytes(reinterpret_cast<uint8_t*>(&contents), std::min(range.size(), sizeof contents));
  return memory.read(range.begin, bytes) == bytes.size() ? std::optional(contents) : std::nullopt;
}

values::Change WatchedContents::after_access(const Word& word, const process::Memory& memory,
                                             const std::function<bool()>& is_raced) {
  State& state = words_[word];
  ++state.serial;
  const std::optional<uint64_t> now = read(memory, word.range);
  const std::optional<uint64_t> before = std::exchange(state.contents, now);
  const bool raced = is_raced() || state.under_way != 0;
  if (std::exchange(state.was_raced, raced) || raced) return {word.range.size()};
  return {word.range.size(), before, now};
}

WatchedContents::Begun WatchedContents::before_access(const Word& word, const process::Memory& memory) {
  State& state = words_[word];
  const bool is_alone = state.under_way++ == 0;
  return {word, is_alone ? read(memory, word.range) : std::nullopt, ++state.serial};
}

values::Change WatchedContents::after_access(const Begun& begun, const process::Memory& memory,
                                             const std::function<bool()>& is_raced) {
  State& state = words_[begun.word];
  state.contents = read(memory, begun.word.range);
  state.under_way -= std::min<size_t>(state.under_way, 1);
  state.was_raced = is_raced();
  if (!begun.before || state.serial != begun.serial || state.was_raced) return {begun.word.range.size()};
  return {begun.word.range.size(), begun.before, state.contents};
}

}  // namespace tally::pmu::probes
