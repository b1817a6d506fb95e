// Gives one thread's watchpoint hits their old and new values.
#pragma once

#include "pmu/probes/program.h"

namespace tally::pmu::probes {

class WatchpointValues {
 public:
  // Whether an access of an event, other than the present one, has trapped and is yet to be passed here.
  using IsRaced = std::function<bool(size_t event)>;

  // When the thread's watchpoints have been set. A running program's variables no longer have their first contents.
  void start(Program& program, const process::Memory& memory, Address thread_pointer, bool is_running);
  // `sample` describes the access, and `instruction` made it.
  void hit(Thread& thread, Program& program, const Program::Watch& watch, const Triggers::Hit& hit, Address instruction,
           const trace::Sample& sample, values::Collector& collector, const IsRaced& is_raced);
  // For a hit of an instruction whose values come from another of its hits. It may have changed another word.
  void pass_over(const Program::Watch& watch, const Triggers::Hit& hit);
  // After each stop's hits: reads those words, if their instruction has had its values.
  void catch_up(Program& program, const process::Memory& memory, const IsRaced& is_raced);
  // Completes the accesses that trapped just before this probe or, with no address, all that are left.
  void finish(Thread& thread, Program& program, std::optional<Address> probe, values::Collector& collector,
              const IsRaced& is_raced);

 private:
  struct Unfinished {
    Address next_instruction;
    WatchedContents::Begun begun;
    const values::Site* site = nullptr;
    trace::Sample sample;
  };

  WatchedContents::Word word_of(const Program::Watch& watch, const Watchpoint& piece) const;

  Address thread_pointer_;
  std::set<size_t> started_;  // the serial numbers of thread-local watches
  std::vector<Unfinished> unfinished_;
  std::map<WatchedContents::Word, size_t> passed_over_;  // each with its event
  std::set<size_t> just_hit_;                            // events
};

}  // namespace tally::pmu::probes
