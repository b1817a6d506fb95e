// Events that a driver finds with no stop, by code that it adds to the program's own. Only the translator can.
//
// Such events reach observers late and in batches, each thread's in its own order. All that a thread has logged comes
// before any other news of that thread, and before news of a change to the code of its address space.
#pragma once

#include "pmu/observer.h"

namespace tally::symbols {
struct UnwindRule;
}

namespace tally::pmu {

#if defined(__x86_64__)
inline constexpr bool host_has_inline_events = true;
#else
inline constexpr bool host_has_inline_events = false;
#endif

// What an observer needs of each execution of a probe, or each access to a watched range: a set of these bits.
// With none, a probe's executions are only counted.
using InlineNeeds = uint8_t;
namespace needs {
inline constexpr InlineNeeds log = 1;        // a LoggedEvent; the next four come with this one
inline constexpr InlineNeeds stack = 2;      // in that event
inline constexpr InlineNeeds registers = 4;  // likewise, at a probe
inline constexpr InlineNeeds contents = 8;   // of a watched range, before and after
inline constexpr InlineNeeds result = 16;    // at a function's entry: another event when it returns
inline constexpr InlineNeeds stop = 32;      // Observer::probe_hit, in place of all the above
}  // namespace needs

struct WatchedRange {
  static constexpr size_t most_in_thread = 1000;

  AddressRange range;
  uint32_t id = 0;
  bool reads_too = false;
  bool stops = false;        // see Supervisor::take_watch_hits()
  bool may_be_stack = true;  // if no range may, accesses through the stack pointer need no check
  InlineNeeds needs = 0;     // a log is implied

  bool operator==(const WatchedRange&) const = default;
};

// Its spans are valid during the call that passes it.
struct LoggedEvent {
  enum Kind : uint8_t {
    probe,
    function_return,  // perhaps of a function that nobody waits for
    access,           // one for each instruction and id of a range, once the instruction has completed
  };

  Kind kind = probe;
  Address instruction;     // not known for a return
  Address sp;              // for a return, as it is afterwards
  Address returns_to;      // for a return, and for a probe with needs::result
  uint64_t time = 0;       // by monotonic_now(). This and the next three come with needs::stack
  uint64_t ticks_ago = 0;  // by the thread's clock of conditional branches, if it has one
  // The address to name each frame by, innermost first. With one more than Interest::stack_depth, it is truncated.
  std::span<const uint64_t> stack;
  // Set in place of that if the thread could not unwind itself. It is stopped, and these are to unwind from.
  const process::Registers* unwind_from = nullptr;
  std::span<const uint64_t> registers;  // by DWARF number
  uint64_t result = 0;

  // Of an access: the range's id, and the first of its bytes that was touched.
  uint32_t watch = 0;
  Address address;
  // The contents of the whole range if it has at most 8 bytes, and otherwise of up to 8 of those that were touched.
  Address contents_at;
  uint8_t size = 0;
  uint64_t old_value = 0;
  uint64_t new_value = 0;
};

class InlineEvents {
 public:
  virtual ~InlineEvents() = default;

  // Like Thread::add_probe(). Needs add up, and the driver may give more than was asked: a log, or a stop.
  virtual void add_probe(Thread& thread, Address address, InlineNeeds needs) = 0;
  // Replaces the ranges that one thread watches. It may be running. A new thread or program has none.
  virtual void watch(Thread& thread, std::span<const WatchedRange> ranges) = 0;

  // Lets a stopped thread unwind the frames at `site` by itself from now on, if the rule is simple enough.
  virtual void learn_frame(Thread& thread, Address site, const symbols::UnwindRule& rule) = 0;
  // For when a module has gone from the thread's address space.
  virtual void forget_frames(Thread& thread) = 0;
};

}  // namespace tally::pmu
