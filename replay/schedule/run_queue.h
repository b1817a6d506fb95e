#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>

namespace tally::replay {

// Up to this many threads, the scheduler looks at each of them after any change. Beyond it that would cost the square
// of their number, so it looks first at those that the change is known to concern.
inline constexpr size_t few_threads = 32;

// Decides which thread comes next. Threads come in rounds, each in the order of their numbers, and the order depends
// on nothing but the calls made here.
//
// An active thread comes in every round. A suspended one comes once it is woken or its deadline passes. A thread whose
// call could not finish stays active, since only trying again shows whether it can. If many do so in vain, they are
// parked, and tried a few in each round.
class RunQueue {
 public:
  // The thread is new, or its wait is over.
  void set_running(size_t thread);
  // Something has happened that may end the thread's wait.
  void wake(size_t thread);
  // Likewise for the thread that has been parked longest on this pipe.
  void wake_one_on(uint64_t pipe);
  void suspend(size_t thread, std::optional<uint64_t> deadline);
  // `pipe` is the inode that the thread waits for, or 0 if that is not known.
  void retry_later(size_t thread, std::optional<uint64_t> deadline, uint64_t pipe);
  void remove(size_t thread);
  // Something has happened that may let any call finish.
  void note_change() { changed_ = true; }

  // Nothing at the end of the round.
  std::optional<size_t> next(uint64_t now);
  // False if every waiting thread has been tried since the last change, so that only time or the outside can help.
  bool start_round();

  // Whether any other thread could come to want a turn while this one runs.
  bool has_rival(size_t thread) const;
  bool has_parked() const { return !parked_.empty(); }
  std::optional<uint64_t> next_deadline() const;

 private:
  struct Wait {
    std::optional<uint64_t> deadline;
    unsigned failures = 0;
    uint64_t pipe = 0;
    std::optional<uint64_t> ticket;  // its place among the parked
  };

  void set_deadline(size_t thread, Wait& wait, std::optional<uint64_t> deadline);
  void activate(size_t thread);
  void end_wait(size_t thread);

  std::set<size_t> active_;
  std::map<size_t, Wait> waits_;
  std::set<std::pair<uint64_t, size_t>> deadlines_;
  std::map<uint64_t, size_t> parked_;                        // by ticket
  std::set<std::pair<uint64_t, uint64_t>> tickets_by_pipe_;  // of the parked
  size_t retrying_ = 0;                                      // the waits with failures
  uint64_t next_ticket_ = 0;
  uint64_t first_fresh_ticket_ = 0;  // threads parked before it have not been tried since the last change
  size_t next_in_round_ = 0;
  size_t last_in_round_ = 0;
  size_t newest_ = 0;
  bool changed_ = false;  // in this round
};

}  // namespace tally::replay
