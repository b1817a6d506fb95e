#pragma once

#include "replay/guest/startup.h"
#include "replay/guest/thread_events.h"
#include "replay/pin/checkout_paths.h"
#include "replay/pin/taken_ranges.h"
#include "replay/syscalls/call.h"

namespace tally::replay {

// Gives each process the addresses of layout.h, whether or not the kernel randomises. It moves each new program into
// place, and chooses the address of every mapping that the program leaves to the kernel. Threads must take turns.
class PinnedLayout {
 public:
  explicit PinnedLayout(const CheckoutPaths& paths) : paths_(paths) {}

  void prepare(pmu::translate::SupervisorOptions& options, process::Command& command);
  void on_entry(GuestThread& thread, Call& call);
  // `call` is as the program made it. Returns the result that the program is to see.
  int64_t on_exit(GuestThread& thread, const Call& call, int64_t result);
  void on_spawn(process::Task& parent, process::Task& child);
  void on_process_end(Pid pid) { spaces_.erase(pid); }

  // How the layout was pinned, for the condition "pinned". Empty if it was not.
  std::string description() const;
  // Whether the kernel has chosen an address after all.
  bool has_slipped() const { return has_slipped_; }

 private:
  // The program's mappings, as its calls have left them. Reading /proc for each call would take quadratic time.
  struct Space {
    Address mappings_end;
    TakenRanges taken;
  };

  void load(process::Tracer& tracer, process::Task& task);
  Space& space_of(GuestThread& thread) { return *spaces_.at(thread.task().pid()); }
  void read_again(GuestThread& thread);
  bool is_free(GuestThread& thread, AddressRange range);
  std::optional<Address> find_room(GuestThread& thread, uint64_t size, uint64_t alignment, bool is_low = false);
  std::optional<Address> find_unmapped_room(GuestThread& thread, uint64_t size);
  void place_mmap(GuestThread& thread, Call& call);
  void place_mremap(GuestThread& thread, Call& call);
  void place_shmat(GuestThread& thread, Call& call);
  int64_t finish_mmap(GuestThread& thread, const Call& call, int64_t result);

  const CheckoutPaths& paths_;
  std::map<Pid, std::shared_ptr<Space>> spaces_;
  std::optional<Address> chosen_;  // for the mmap in progress
  bool places_programs_ = true;
  bool kernel_randomises_ = false;
  bool has_slipped_ = false;
};

}  // namespace tally::replay
