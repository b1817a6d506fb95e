// Reads the values of occurrences, from a stopped thread or from its log, and waits for the results of calls.
#pragma once

#include <functional>

#include "pmu/values/totals.h"

namespace tally::pmu::values {

// Gives the time and stack of the present occurrence of an event. It is called only if those may be recorded.
using Describe = std::function<trace::Sample(size_t event)>;
// Puts a probe where a call of an event will return to, or says that it cannot.
using ProbeReturn = std::function<bool(size_t event, Address address, InlineNeeds needs)>;

// The bytes of a watched variable, before and after an access. Either may be unknown.
struct Change {
  size_t size = 0;
  std::optional<uint64_t> before;
  std::optional<uint64_t> after;
};

// One for each thread.
class Collector {
 public:
  Collector(Totals& totals, ThreadCounts& row) : totals_(&totals), row_(&row) {}

  // These two are for every probe, with the sites that are there.
  void probe_hit(Thread& thread, std::span<const Site* const> sites, const Describe& describe,
                 const ProbeReturn& probe_return);
  void logged(const LoggedEvent& event, std::span<const Site* const> sites, const Describe& describe);

  void accessed(const Site& site, const Change& change, const Describe& describe);
  void syscall_entered(Thread& thread, const Site& site, const Describe& describe);
  void syscall_exited(Thread& thread);
  // The calls that are still open have no result, but for an exec that has succeeded.
  void program_replaced();
  // With `may_yet_return`, the thread lives on unobserved.
  void thread_ended(bool may_yet_return);

 private:
  // A thread at the entry to a function.
  struct Entry {
    std::span<const uint64_t> registers;  // by DWARF number
    Address sp;                           // after the return
    Address returns_to;
  };

  void enter(const Site& site, const Entry& entry, const Describe& describe, const ProbeReturn* probe_return);
  void note_escape(Site::Kind kind, Address sp);
  void returned(Address sp, Address to, uint64_t result, bool by_probe, Thread* stopped);
  void complete(OpenCall& call, uint64_t result, Thread* stopped);
  void abandon(OpenCall& call, bool may_yet_return = false);
  void abandon_between(Address low, Address high);
  Address& allocating(const Site& site);

  Totals* totals_;
  ThreadCounts* row_;
  OpenCalls calls_;
  OpenCalls syscalls_;
  uint64_t escapes_ = 0;
  Address thrown_from_;
  std::vector<Address> allocating_;  // by event: the stack pointer of the open call of an allocator
};

}  // namespace tally::pmu::values
