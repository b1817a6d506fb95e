#pragma once

#include <deque>
#include <set>

#include "pmu/translate/cache/translations.h"
#include "pmu/translate/supervisor/cpu_sharing.h"
#include "pmu/translate/supervisor/instrument.h"
#include "pmu/translate/supervisor/spare_memory.h"
#include "pmu/translate/supervisor/supervisor_options.h"
#include "pmu/translate/supervisor/thread_event.h"

namespace tally::pmu::translate {

// What the parts of the supervisor share: whom they serve, and where their results go.
struct RunContext {
  RunContext(SupervisorOptions its_options, Observer& its_observer)
      : options(std::move(its_options)),
        observer(its_observer),
        interest(observer.interest()),
        translations(options.use_cache) {}

  // The thread, and a new child, then stay stopped until the controller resumes them.
  void report(ThreadEvent event) {
    for (GuestThread* thread : {event.thread, event.child}) {
      if (thread == nullptr || thread->has_ended()) continue;
      thread->set_stands_still(true);
      if (thread->is_suspended()) interceptors.thread_held(*thread);
    }
    events.push_back(std::move(event));
  }

  SupervisorOptions options;  // only clocks are added
  Observer& observer;
  const Interest interest;
  std::vector<Instrument*> instruments;
  InterceptorChain interceptors;
  Translations translations;
  SpareMemory spare_memory;
  process::Tracer tracer;
  CpuSharing cpu_sharing{options.runs_one_thread};
  // Lazy clocks have had to start in these. That costs a short process dearly, so its successors have them at once.
  std::set<uint64_t> programs_with_clocks;
  std::deque<ThreadEvent> events;
  std::set<std::string> notes;
};

}  // namespace tally::pmu::translate
