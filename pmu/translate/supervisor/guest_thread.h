#pragma once

#include <map>
#include <set>

#include "pmu/observer.h"
#include "pmu/translate/supervisor/address_space.h"

namespace tally::pmu::translate {

class Supervisor;

// A thread of the translated program. While the Supervisor reports an event for it, the task's registers are the
// program's own, but for gs_base, and may be changed.
class GuestThread final : public Thread {
 public:
  GuestThread(Supervisor& supervisor, process::Task& task, SoftwareThread& row, size_t number)
      : supervisor_(supervisor), task_(task), row_(row), number_(number) {}

  process::Task& task() override { return task_; }
  process::Registers registers() override;
  std::optional<Address> previous_instruction() override { return previous_; }
  void add_probe(Address address) override;
  void remove_probe(Address address) override;

  Supervisor& supervisor() const { return supervisor_; }
  // 0 for the first thread of the run, and then in order of creation.
  size_t number() const { return number_; }
  // False while they are lazy.
  bool has_clocks() const { return !clock_origins_.empty(); }
  // Its line in the result. The counts there lag; Supervisor::counts() brings them up to date.
  SoftwareThread& row() { return row_; }

 private:
  friend class Supervisor;

  // What kind of ptrace stop it is in, as far as that limits what can be done.
  enum class Halt : uint8_t { plain, trap, in_call, signal };
  struct HeldSignal {
    siginfo_t info;
    std::optional<Address> previous;
    bool reported = false;  // so it gives no event
    bool names_pc = false;  // si_addr is an address in a cache
  };

  Supervisor& supervisor_;
  process::Task& task_;
  SoftwareThread& row_;
  size_t number_;
  std::shared_ptr<AddressSpace> space_;
  std::shared_ptr<ThreadArea> area_;
  std::map<const Unit*, FlowCorrections> corrections_;
  std::vector<std::shared_ptr<AddressSpace::Retired>> undrained_;  // dropped units that it may still be in
  std::vector<uint64_t> clock_origins_;                            // a clock is its origin less its slot
  std::vector<std::optional<uint64_t>> deadlines_;

  bool inside_ = false;  // whether its registers point into a cache
  Address entered_at_;   // the cache address at which it was last resumed
  Halt halt_ = Halt::plain;
  bool ended_ = false;

  long call_ = -1;  // the system call that it is in, or has just left
  bool call_reported_ = false;
  std::pair<Address, long> call_to_repeat_;  // by pc and number: observers have seen it already
  bool call_changes_code_ = false;
  bool call_opens_file_ = false;

  std::optional<uint64_t> mask_before_steps_;  // set while it is stepped out of our own code
  std::vector<HeldSignal> held_;               // until those steps end
  std::vector<HeldSignal> sent_;               // on their way to it from us
  std::optional<process::Registers> at_delivery_;
  bool interrupt_asked_ = false;
  bool trying_natively_ = false;
  bool may_have_relinked_ = false;        // it was searching the units while one was dropped
  std::optional<size_t> deadline_ahead_;  // the clock for which it runs part of a block
  std::optional<Address> previous_;
  // Probes that it has hit, by pc and sp, and whose instruction has yet to run.
  std::set<std::pair<Address, Address>> announced_;
  // Those whose instruction faulted. They are announced again unless the handler returns to them.
  std::set<std::pair<Address, Address>> faulted_;
};

}  // namespace tally::pmu::translate
