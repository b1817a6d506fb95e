#include "replay/replayer/checkpoint.h"

#include <algorithm>

#include "replay/guest/mappings.h"
#include "replay/x86_64/vector_state.h"

namespace tally::replay {
namespace {

constexpr uint64_t most_shared_bytes = 64 << 20;

std::vector<AddressRange> shared_anonymous_memory(GuestThread& thread) {
  std::vector<AddressRange> ranges;
  for (const process::MapEntry& entry : program_mappings(thread)) {
    if (entry.shared && entry.deleted) ranges.push_back(entry.range);
  }
  return ranges;
}

}  // namespace

std::optional<Checkpoint> save_checkpoint(const ReplayState& state, const FileStore& files, ThreadControl& control) {
  if (!std::ranges::all_of(state.spaces, [](const auto& space) { return space.second.survives_fork; })) return {};
  std::map<uint64_t, GuestThread*> originals;
  for (const auto& [number, replayed] : state.threads) originals.try_emplace(replayed.space, replayed.thread);

  Checkpoint checkpoint{state};
  uint64_t shared_bytes = files.shared_bytes();
  for (const auto& [space, thread] : originals) {
    for (const AddressRange& range : shared_anonymous_memory(*thread)) {
      if ((shared_bytes += range.size()) > most_shared_bytes) break;
      checkpoint.shared_memory[space].push_back({range.begin, read_range(thread->task().memory(), range)});
    }
  }
  if (shared_bytes > most_shared_bytes) return {};
  checkpoint.shared_files = files.snapshot();
  for (const auto& [number, replayed] : state.threads) {
    checkpoint.processors[number] = {replayed.task().registers(), read_vector_state(replayed.task().tid())};
  }
  for (const auto& [space, thread] : originals) {
    checkpoint.copies[space] = &control.clone(*thread, replay_clone_flags(false, false));
  }
  return checkpoint;
}

void restore_checkpoint(const Checkpoint& checkpoint, ReplayState& state, FileStore& files, ThreadControl& control) {
  while (!state.threads.empty()) {
    const ReplayThread& replayed = state.threads.begin()->second;
    control.kill(*replayed.thread);
    state.forget([pid = replayed.pid](const ReplayThread& other) { return other.pid == pid; });
  }
  state = checkpoint.state;
  std::map<Pid, GuestThread*> processes;
  std::map<uint64_t, GuestThread*> spaces;
  for (auto& [number, replayed] : state.threads) {
    GuestThread*& process = processes[replayed.pid];
    GuestThread*& space = spaces[replayed.space];
    GuestThread* const relative = process != nullptr ? process : space;
    const uint64_t flags = replay_clone_flags(relative != nullptr, process != nullptr);
    process = space = replayed.thread =
        &control.clone(relative != nullptr ? *relative : *checkpoint.copies.at(replayed.space), flags);

    const Checkpoint::Processor& processor = checkpoint.processors.at(number);
    copy_registers(processor.registers, replayed.task().change_registers());
    write_vector_state(replayed.task().tid(), processor.vector_state);
    control.rebase_clocks(replayed);
    replayed.watches.clear();
  }
  files.restore(checkpoint.shared_files);
  for (const auto& [space, writes] : checkpoint.shared_memory) {
    for (const MemoryWrite& write : writes)
      spaces.at(space)->task().memory().write(write.address, as_bytes(write.bytes));
  }
}

void discard_checkpoint(const Checkpoint& checkpoint, ThreadControl& control) {
  for (const auto& [space, copy] : checkpoint.copies) control.kill(*copy);
}

}  // namespace tally::replay
