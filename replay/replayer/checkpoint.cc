// A checkpoint is a fork of each address space, with a copy of what a fork leaves out: other threads and shared memory.
#include <algorithm>

#include "core/error.h"
#include "replay/record/effects.h"
#include "replay/replayer/replayer.h"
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

std::optional<Checkpoint> Replayer::save() {
  if (!std::ranges::all_of(state_.spaces, [](const auto& space) { return space.second.survives_fork; })) return {};
  std::map<uint64_t, GuestThread*> originals;
  for (const auto& [number, replayed] : state_.threads) originals.try_emplace(replayed.space, replayed.thread);

  Checkpoint checkpoint{state_};
  uint64_t shared_bytes = files_.shared_bytes();
  for (const auto& [space, thread] : originals) {
    for (const AddressRange& range : shared_anonymous_memory(*thread)) {
      if ((shared_bytes += range.size()) > most_shared_bytes) break;
      checkpoint.shared_memory[space].push_back({range.begin, read_range(thread->task().memory(), range)});
    }
  }
  if (shared_bytes > most_shared_bytes) return {};
  checkpoint.shared_files = files_.snapshot();
  for (const auto& [number, replayed] : state_.threads) {
    checkpoint.processors[number] = {replayed.task().registers(), read_vector_state(replayed.task().tid())};
  }
  for (const auto& [space, thread] : originals) {
    checkpoint.copies[space] = &copy_thread(*thread, replay_clone_flags(false, false));
  }
  return checkpoint;
}

void Replayer::restore(const Checkpoint& checkpoint) {
  while (!state_.threads.empty()) {
    const ReplayThread& replayed = state_.threads.begin()->second;
    kill(*replayed.thread);
    forget([pid = replayed.pid](const ReplayThread& other) { return other.pid == pid; });
  }
  state_ = checkpoint.state;
  pending_.reset();
  std::map<Pid, GuestThread*> processes;
  std::map<uint64_t, GuestThread*> spaces;
  for (auto& [number, replayed] : state_.threads) {
    GuestThread*& process = processes[replayed.pid];
    GuestThread*& space = spaces[replayed.space];
    GuestThread* const relative = process != nullptr ? process : space;
    const uint64_t flags = replay_clone_flags(relative != nullptr, process != nullptr);
    process = space = replayed.thread =
        &copy_thread(relative != nullptr ? *relative : *checkpoint.copies.at(replayed.space), flags);

    const Checkpoint::Processor& processor = checkpoint.processors.at(number);
    copy_registers(processor.registers, replayed.task().change_registers());
    write_vector_state(replayed.task().tid(), processor.vector_state);
    const pmu::SoftwareCounts inherited = clocks_.read(*replayed.thread);
    replayed.earlier_ticks = replayed.ticks - inherited[events::Portable::ticks];
    replayed.earlier_instructions = replayed.instructions - inherited[events::Portable::instructions];
    replayed.has_deadline = false;
    replayed.watches.clear();
  }
  files_.restore(checkpoint.shared_files);
  for (const auto& [space, writes] : checkpoint.shared_memory) {
    for (const MemoryWrite& write : writes)
      spaces.at(space)->task().memory().write(write.address, as_bytes(write.bytes));
  }
}

void Replayer::discard(const Checkpoint& checkpoint) {
  for (const auto& [space, copy] : checkpoint.copies) kill(*copy);
}

GuestThread& Replayer::copy_thread(GuestThread& origin, uint64_t flags) {
  GuestThread* const copy = supervisor_->clone(origin, flags);
  if (copy == nullptr) throw Error("cannot copy a replayed process", "free some memory, or raise ulimit -u");
  events_->add(*copy);
  return *copy;
}

}  // namespace tally::replay
