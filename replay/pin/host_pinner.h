#pragma once

#include "pmu/measurement.h"
#include "replay/pin/pinned_layout.h"
#include "replay/pin/pinned_paths.h"
#include "replay/pin/virtual_machine.h"
#include "replay/pinning.h"

namespace tally::replay {

// Pins what differs between one host and another, where CallPinner pins what differs between one run and the next: the
// environment, the address layout, the machine, the checkout's path and where output goes.
class HostPinner {
 public:
  HostPinner(const Pins& pins, CpuProfile& cpu, const VirtualIds& ids)
      : pins_(pins), checkout_(pins.checkout), paths_(checkout_, ids, pins.unlisted), machine_(cpu) {}

  void prepare(pmu::translate::SupervisorOptions& options, process::Command& command);
  // May answer the call, or change what the kernel is asked.
  std::optional<int64_t> on_entry(GuestThread& thread, Call& call);
  // `call` is as the program made it. Returns the result that the program is to see.
  int64_t on_exit(GuestThread& thread, const Call& call, int64_t result);
  void on_spawn(process::Task& parent, process::Task& child) { layout_.on_spawn(parent, child); }
  void on_process_end(Pid pid) { layout_.on_process_end(pid); }

  // For the kernel's files that describe the machine or the reader's mappings.
  static bool has_text_for(std::string_view path, Pid reader);
  std::string text_of(GuestThread& reader, std::string_view path, std::string_view real_text) const;

  bool has_pinned_layout() const { return !layout_.description().empty() && !layout_.has_slipped(); }
  // Adds the list of pins, and what is known to change counts and could not be pinned.
  void describe(pmu::Measurement& measurement) const;

 private:
  std::vector<std::string> environment() const;
  void pin_stack_limit(process::Command& command);
  std::string maps_text(GuestThread& reader, std::string_view real_text) const;

  const Pins& pins_;
  CheckoutPaths checkout_;
  PinnedLayout layout_{checkout_};
  PinnedPaths paths_;
  VirtualMachine machine_;
  uint64_t stack_limit_ = 0;
  bool has_queried_ = false;
  bool asked_for_user_ = false;
  bool read_users_ = false;
  std::map<std::string, std::string> first_outcomes_;  // of the calls that a host may forbid, by name
};

}  // namespace tally::replay
