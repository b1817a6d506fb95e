#include "pmu/virtual/event_controls.h"

#include <sys/ioctl.h>

#include <algorithm>

#include "pmu/virtual/attributes.h"

namespace tally::pmu::vpmu {
namespace {

int64_t enable_event(PerfEvent& event, bool on) {
  for (Counter* counter : event.counters) {
    counter->is_enabled = on;
    if (on) counter->has_failed = false;
  }
  event.follow_group();
  return 0;
}

int64_t reset_event(PerfEvent& event) {
  for (Counter* counter : event.counters) counter->hardware.reset();
  event.ended.value = 0;
  if (event.kernel_event) ::ioctl(event.kernel_event.get(), PERF_EVENT_IOC_RESET, 0);
  return 0;
}

}  // namespace

Verdict EventControls::change(GuestThread* caller, const std::vector<PerfEvent*>& events, Change change) {
  std::vector<GuestThread*> threads;
  std::vector<uint64_t> ids;
  for (const PerfEvent* event : events) {
    ids.push_back(event->id);
    for (const Counter* counter : event->counters) threads.push_back(&counter->thread);
  }
  std::ranges::sort(threads);
  threads.erase(std::ranges::unique(threads).begin(), threads.end());
  return stopper_.run(caller, std::move(threads), [this, ids, change = std::move(change)](const auto& stopped) {
    for (GuestThread* thread : stopped) pmu_.update(*thread);
    // An event may have been closed meanwhile.
    int64_t result = -EBADF;
    for (const auto& event : pmu_.events()) {
      if (std::ranges::count(ids, event->id) != 0) result = change(*event);
    }
    for (GuestThread* thread : stopped) pmu_.schedule(*thread);
    return result;
  });
}

Verdict EventControls::read(GuestThread& caller, PerfEvent& event, Address buffer, uint64_t size) {
  // The members of a group are in the same threads as their leader.
  return change(&caller, {&event}, [&caller, buffer, size](PerfEvent& each) -> int64_t {
    if (std::ranges::any_of(each.counters, &Counter::has_failed)) return 0;
    const std::vector<uint64_t> words = each.read();
    const Bytes bytes(reinterpret_cast<const uint8_t*>(words.data()), words.size() * sizeof(uint64_t));
    if (bytes.size() > size) return -ENOSPC;
    return caller.task().memory().write(buffer, bytes) ? std::ssize(bytes) : -EFAULT;
  });
}

Verdict EventControls::set_period(GuestThread& caller, PerfEvent& event, Address value) {
  const std::optional<uint64_t> asked = caller.task().memory().read_value<uint64_t>(value);
  if (!asked) return Verdict::answer_with(-EFAULT);
  const uint64_t period = period_for(event.attr, event.formula, *asked);
  if (!event.is_sampling() || *asked > (event.attr.freq ? most_samples_per_second : INT64_MAX) ||
      period < pmu_.model().counter.minimum_period) {
    return Verdict::answer_with(-EINVAL);
  }
  return change(&caller, {&event}, [period](PerfEvent& each) {
    each.period = period;
    for (Counter* counter : each.counters) counter->hardware.set_period(period);
    return 0;
  });
}

int64_t EventControls::set_output(GuestThread& caller, PerfEvent& event, int descriptor) {
  PerfEvent* const output = opener_.event_at(caller, descriptor);
  if (descriptor != -1 && output == nullptr) return -EBADF;
  if (event.ring_owner == &event) return output == &event ? -EINVAL : -EBUSY;
  if (output != nullptr) {
    const bool is_alike = output->cpu == event.cpu && (event.cpu != -1 || output->target == event.target) &&
                          output->attr.write_backward == event.attr.write_backward;
    if (!is_alike || !output->ring) return -EINVAL;
  }
  event.ring = output != nullptr ? output->ring : nullptr;
  event.ring_owner = output;
  output != nullptr ? event.pipe.clear() : event.pipe.wake();
  return 0;
}

Verdict EventControls::ioctl(GuestThread& caller, PerfEvent& event, uint32_t request, uint64_t argument) {
  const std::vector<PerfEvent*> chosen =
      (argument & PERF_IOC_FLAG_GROUP) != 0 ? event.leader->group() : std::vector{&event};
  switch (request) {
    case PERF_EVENT_IOC_ENABLE:
      return change(&caller, chosen, [](PerfEvent& each) { return enable_event(each, true); });
    case PERF_EVENT_IOC_DISABLE:
      return change(&caller, chosen, [](PerfEvent& each) { return enable_event(each, false); });
    case PERF_EVENT_IOC_RESET: return change(&caller, chosen, reset_event);
    default:
      if (event.kernel_event) return {};
  }
  switch (request) {
    case PERF_EVENT_IOC_REFRESH:
      if (event.attr.inherit || !event.is_sampling()) return Verdict::answer_with(-EINVAL);
      return change(&caller, {&event}, [argument](PerfEvent& each) {
        each.overflows_left += static_cast<int>(argument);
        return enable_event(each, true);
      });
    case PERF_EVENT_IOC_PERIOD: return set_period(caller, event, {argument});
    case PERF_EVENT_IOC_ID:
      return Verdict::answer_with(caller.task().memory().write_value({argument}, event.id) ? 0 : -EFAULT);
    case PERF_EVENT_IOC_SET_OUTPUT: return Verdict::answer_with(set_output(caller, event, static_cast<int>(argument)));
    case PERF_EVENT_IOC_PAUSE_OUTPUT:
      if (!event.ring || !event.ring->holds_records()) return Verdict::answer_with(-EINVAL);
      event.ring->pause(argument != 0);
      return Verdict::answer_with(0);
    case PERF_EVENT_IOC_SET_FILTER:
    case PERF_EVENT_IOC_SET_BPF:
    case PERF_EVENT_IOC_QUERY_BPF: return Verdict::answer_with(-EINVAL);
    case PERF_EVENT_IOC_MODIFY_ATTRIBUTES: return Verdict::answer_with(-EOPNOTSUPP);
    case FIOASYNC: event.is_async = caller.task().memory().read_value<int>({argument}).value_or(0) != 0; return {};
    case FIONBIO:
    case FIOCLEX:
    case FIONCLEX: return {};
    default: return Verdict::answer_with(-ENOTTY);
  }
}

void EventControls::refresh(PerfEvent& event) {
  change(nullptr, {&event}, [](PerfEvent& /*each*/) { return 0; });
}

void EventControls::enable_own(GuestThread& caller, bool on) {
  std::vector<PerfEvent*> own;
  for (const auto& event : pmu_.events()) {
    if (event->opener == caller.number()) own.push_back(event.get());
  }
  change(nullptr, own, [on](PerfEvent& each) { return enable_event(each, on); });
}

}  // namespace tally::pmu::vpmu
