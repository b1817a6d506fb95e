#pragma once

#include "replay/buffer/random_words.h"
#include "replay/pin/file_statuses.h"
#include "replay/pin/proc_files.h"
#include "replay/pin/virtual_timers.h"

namespace tally::replay {

// Replaces each id, time and random byte that passes between the program and the kernel, as the table of system calls
// locates them, and gives the HostPinner its turn.
class CallPinner {
 public:
  // NOLINTNEXTLINE(bugprone-random-generator-seed): the numbers are to be the same in every run
  CallPinner(VirtualIds& ids, const VirtualClock& clock, Inputs& inputs, HostPinner& host)
      : ids_(ids), clock_(clock), inputs_(inputs), host_(host) {}

  // May answer the call, or change what the kernel is asked.
  std::optional<int64_t> on_entry(GuestThread& thread, Call& call);
  // `call` is as the program made it. Returns the result that the program is to see.
  int64_t on_exit(GuestThread& thread, const Call& call, int64_t result);
  void on_spawn(process::Task& parent, process::Task& child, const Call& call);
  void on_exec(process::Task& task);
  void on_thread_end(process::Task& task) { patches_.restore(task); }
  void on_process_end(Pid pid);
  // For a signal that has reached a process.
  void pin_signal(Pid pid, siginfo_t& info);

  VirtualTimers& timers() { return timers_; }
  const FileStatuses& statuses() const { return statuses_; }
  RandomWords& random() { return random_; }
  uint64_t random_word() { return random_(); }
  void fill_randomly(const process::Memory& memory, AddressRange range);

 private:
  void translate_given_id(process::Task& task, Address place);
  void pin_fields(const process::Memory& memory, Address place, std::span<const Field> fields) const;
  void pin_content(process::Task& task, Content content, Address place, int64_t result);
  void pin_control_messages(const process::Memory& memory, Address header) const;
  void pin_data_read(process::Task& task, const Call& call, int64_t result);
  void pin_signal_records(process::Task& task, AddressRange records);

  VirtualIds& ids_;
  const VirtualClock& clock_;
  Inputs& inputs_;
  HostPinner& host_;
  ArgumentPatches patches_;
  VirtualTimers timers_{clock_, ids_, patches_, inputs_};
  ProcFiles proc_{ids_, clock_, patches_, host_};
  FileStatuses statuses_{inputs_};
  std::map<Pid, Tid> memory_lenders_;  // the parents of the processes that vfork has made
  RandomWords random_;
};

}  // namespace tally::replay
