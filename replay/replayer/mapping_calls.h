#pragma once

#include "replay/replayer/file_store.h"
#include "replay/replayer/thread_control.h"

namespace tally::replay {

// Gives a replayed address space the shape that the recorded calls gave it.
class MappingCalls {
 public:
  MappingCalls(ThreadControl& control, FileStore& files, ReplayThread& replayed, ReplayAddressSpace& space)
      : control_(control), files_(files), replayed_(replayed), space_(space) {}

  // For calls that succeeded, so that they choose the recorded address.
  void repeat_mmap(Call call, const RecordedEvent& event);
  void repeat_mremap(Call call, Address result);
  void repeat_brk(Address end);
  void repeat_shmat(const RecordedEvent& event);
  void repeat_shmdt(Address start);
  // For any other that is to be made as it is.
  void repeat(const Call& call);
  // Does the part of its work that a call did before it failed.
  void repeat_partly(const Call& call, const RecordedEvent& event);

 private:
  uint64_t make_call(const Call& call) { return control_.make_call(replayed_, call); }
  // Returns the program's descriptor for it.
  uint64_t open(FileId file, bool to_share);
  void unmap_program_memory(AddressRange range);

  ThreadControl& control_;
  FileStore& files_;
  ReplayThread& replayed_;
  ReplayAddressSpace& space_;
};

}  // namespace tally::replay
