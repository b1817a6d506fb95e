#pragma once

#include <memory>

#include "pmu/tracing/interceptor.h"
#include "pmu/tracing/software_counts.h"

namespace tally::pmu::translate {

class AddressSpace;
class Supervisor;
class ThreadArea;

// A thread of the translated program. While the Supervisor reports an event for it, the task's registers are the
// program's own, and may be changed.
//
// It holds only what all parts of the supervisor need. Each part keeps the rest of a thread's state for itself.
class GuestThread final : public InterceptedThread {
 public:
  // What kind of ptrace stop it is in, as far as that limits what can be done.
  enum class Stop : uint8_t {
    plain,
    cancelled_call,  // at the entry to a call that will not be made, such as one of Tally's traps
    in_call,         // at the entry to one of the program's calls, or inside it
  };

  GuestThread(Supervisor& supervisor, process::Task& task, SoftwareThread& row, size_t number)
      : supervisor_(supervisor), task_(task), row_(row), number_(number) {}
  // For the interceptors that only the translate engine has.
  static GuestThread& of(InterceptedThread& thread) { return dynamic_cast<GuestThread&>(thread); }

  process::Task& task() override { return task_; }
  process::Registers registers() override;
  std::optional<Address> previous_instruction() override { return previous_instruction_; }
  std::optional<std::vector<AddressRange>> remapped() override { return remapped_; }
  void add_probe(Address address) override;
  void remove_probe(Address address) override;
  InlineEvents* inline_events() override;
  void hold() override;
  void release() override;
  bool is_held() const override { return is_suspended_ && stands_still_; }
  void answer(int64_t result) override;

  Supervisor& supervisor() const { return supervisor_; }
  // 0 for the first thread of the run, and then in order of creation.
  size_t number() const { return number_; }
  // False while they are lazy.
  bool has_clocks() const;
  // Its line in the result. The counts there lag; Supervisor::counts() brings them up to date.
  SoftwareThread& row() { return row_; }
  // Whether an interceptor wants it to stay stopped. A controller that runs one thread at a time must pass it over.
  bool is_suspended() const { return is_suspended_; }

  // The rest is for the supervisor's parts.

  // False before its first program, after its end, and if it was killed while it was being set up.
  bool has_space() const { return space_ != nullptr; }
  AddressSpace& space() const { return *space_; }
  const std::shared_ptr<AddressSpace>& shared_space() const { return space_; }
  const ThreadArea& area() const { return *area_; }
  // Unlike the space, it may be kept for longer than the supervisor.
  std::shared_ptr<const ThreadArea> shared_area() const { return area_; }
  void join(std::shared_ptr<AddressSpace> space);
  void leave_space();
  // Whether each of its system calls stops, and is made from the program's own address.
  bool shows_all_syscalls() const { return shows_all_syscalls_; }
  void show_all_syscalls();
  // Whether the program itself traces it. Then each of its calls gives events, and no signal or wakeup is hidden.
  bool is_traced() const { return is_traced_; }
  void set_traced(bool traced);
  // Whether a call that the kernel restarts stops again, even if no rule of Tally's filter names it.
  bool shows_restarts() const { return shows_restarts_ || is_traced_; }
  void show_restarts() { shows_restarts_ = true; }
  // Makes a signal pending, as the kernel would for something that the thread has done.
  void raise(const siginfo_t& info);

  // Whether its registers point into a cache.
  bool is_inside() const { return is_inside_; }
  void set_inside(bool inside) { is_inside_ = inside; }
  Stop stop() const { return stop_; }
  void set_stop(Stop stop) { stop_ = stop; }
  bool has_ended() const { return has_ended_; }
  void set_ended() { has_ended_ = true; }
  // Whether it is outside, and stays stopped until a controller or an interceptor says otherwise.
  void set_stands_still(bool still) { stands_still_ = still; }
  void set_previous_instruction(std::optional<Address> address) { previous_instruction_ = address; }
  void set_remapped(std::optional<std::vector<AddressRange>> ranges) { remapped_ = std::move(ranges); }

 private:
  Supervisor& supervisor_;
  process::Task& task_;
  SoftwareThread& row_;
  size_t number_;
  std::shared_ptr<AddressSpace> space_;
  std::shared_ptr<ThreadArea> area_;
  Stop stop_ = Stop::plain;
  bool is_inside_ = false;
  bool has_ended_ = false;
  bool shows_all_syscalls_ = false;
  bool is_traced_ = false;
  bool shows_restarts_ = false;
  bool is_suspended_ = false;
  bool stands_still_ = false;
  std::optional<Address> previous_instruction_;
  std::optional<std::vector<AddressRange>> remapped_;
};

// What one part of the supervisor keeps for each thread. It starts out as `State{}`.
template <typename State>
class PerThread {
 public:
  State& operator[](const GuestThread& thread) { return states_[thread.number()]; }
  void erase(const GuestThread& thread) { states_.erase(thread.number()); }

 private:
  std::unordered_map<size_t, State> states_;
};

}  // namespace tally::pmu::translate
