// All that a replay knows of the program at one moment, besides its memory and registers. The kernel holds nothing else
// of it: a replayed process has no files, no signal handlers and no children.
#pragma once

#include <map>

#include "replay/guest/thread_events.h"
#include "replay/log/event.h"
#include "replay/x86_64/debug_registers.h"
#include "replay/x86_64/registers.h"

namespace tally::replay {

// The events before `event` have happened, and that one's thread stands before its next instruction.
struct Moment {
  uint64_t event = 0;
  uint64_t instructions = 0;  // of that thread

  auto operator<=>(const Moment&) const = default;
};

// A recorded thread.
struct ReplayThread {
  uint32_t number = 0;
  Pid pid{};  // as recorded
  Tid tid{};
  uint64_t space = 0;
  Address clear_tid;  // the word to clear when it exits

  GuestThread* thread = nullptr;
  // Its counts, and what they were before `thread` took it over.
  uint64_t ticks = 0;
  uint64_t instructions = 0;
  uint64_t earlier_ticks = 0;
  uint64_t earlier_instructions = 0;
  uint64_t logged = 0;  // its instructions in its last event
  bool has_deadline = false;
  std::vector<Watch> watches;  // in its debug registers

  bool in_call = false;   // a system call has been counted, and has yet to return
  bool at_entry = false;  // of that call, so that one real call can take its place
  bool faulted = false;   // observers have seen the signal that it is about to take
  // It has stood at this count since an earlier event, so a breakpoint there has been reached already.
  std::optional<uint64_t> rests_at;

  process::Task& task() const { return thread->task(); }
  uint64_t completed() const { return instructions - (in_call ? 1 : 0); }
};

// A recorded address space.
struct ReplayAddressSpace {
  FileId program{};
  std::string auxiliary_vector;
  Address heap_end;
  // The file that it mapped last stays open, since a library takes several calls.
  FileId open_file{};
  uint64_t descriptor = 0;
  bool survives_fork = true;  // false after MADV_DONTFORK or MADV_WIPEONFORK
};

struct ReplayState {
  uint64_t next_event = 0;
  size_t next_call = 0;                           // among those that lead up to that event
  std::map<uint32_t, ReplayThread> threads;       // the living
  std::map<uint64_t, ReplayAddressSpace> spaces;  // by the number of the event that made each

  // Drops threads, and the address spaces that only they used.
  void forget(const std::function<bool(const ReplayThread&)>& is_dead);
};

}  // namespace tally::replay
