// A checkpoint is a fork of each address space, with a copy of what a fork leaves out: other threads and shared memory.
#pragma once

#include "replay/replayer/file_store.h"
#include "replay/replayer/thread_control.h"

namespace tally::replay {

// A moment to which a Replayer can return.
struct Checkpoint {
  struct Processor {
    process::Registers registers;
    std::string vector_state;
  };

  ReplayState state;
  std::map<uint64_t, GuestThread*> copies;  // of each address space: a process that never runs
  std::map<uint32_t, Processor> processors;
  std::map<uint64_t, std::vector<MemoryWrite>> shared_memory;
  FileStore::Snapshot shared_files;
};

// Nothing if this moment cannot be kept, or not at a fair price.
std::optional<Checkpoint> save_checkpoint(const ReplayState& state, const FileStore& files, ThreadControl& control);
// Kills the threads of `state`, and replaces it.
void restore_checkpoint(const Checkpoint& checkpoint, ReplayState& state, FileStore& files, ThreadControl& control);
void discard_checkpoint(const Checkpoint& checkpoint, ThreadControl& control);

}  // namespace tally::replay
