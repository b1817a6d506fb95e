// What the supervisor does between stops, while the program runs on another CPU. It translates hints, and answers the
// thread that it last sent into a cache if that asks for code through shared memory. layout.h has the words through
// which they talk.
#pragma once

#include "core/process/spin_policy.h"
#include "pmu/translate/supervisor/traps.h"

namespace tally::pmu::translate {

class MissServer {
 public:
  MissServer(process::Tracer& tracer, CodeCache& cache, Dispatcher& dispatcher, Signals& signals, Traps& traps)
      : tracer_(tracer), cache_(cache), dispatcher_(dispatcher), signals_(signals), traps_(traps) {}

  // Like Tracer::wait().
  std::optional<process::Stop> work_until_stop();

 private:
  std::optional<process::Stop> listen(GuestThread& thread);
  bool take_one_hint(GuestThread& thread);
  // These return where the thread is to go on, or 0 if it must stop.
  static Address answer_miss(GuestThread& thread, std::optional<Request>& last);
  Address answer_stub(GuestThread& thread, Address arena);

  process::Tracer& tracer_;
  CodeCache& cache_;
  Dispatcher& dispatcher_;
  Signals& signals_;
  Traps& traps_;
  process::SpinPolicy listening_;
};

}  // namespace tally::pmu::translate
