#include "pmu/virtual/perf_event.h"

#include <sys/ioctl.h>

#include <algorithm>
#include <bit>

#include "core/process/maps.h"

namespace tally::pmu::vpmu {
namespace {

// A software event's own answer, in its own format. Empty if it has none.
std::vector<uint64_t> read_kernel_event(const PerfEvent& event) {
  constexpr size_t most_words = 2048;  // the kernel's limit on a group
  std::vector<uint64_t> words(most_words);
  const ssize_t size = ::read(event.kernel_event.get(), words.data(), words.size() * sizeof(uint64_t));
  words.resize(std::max<ssize_t>(size, 0) / sizeof(uint64_t));
  return words;
}

size_t time_words(uint64_t format) {
  return std::popcount(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
}

}  // namespace

bool PerfEvent::is_mapped() const {
  return ring_owner == this &&
         std::ranges::count(process::read_maps(mapped_by), ring->inode(), &process::MapEntry::inode) != 0;
}

Counter* PerfEvent::counter_in(const GuestThread& thread) const {
  const auto found = std::ranges::find(counters, &thread, [](const Counter* counter) { return &counter->thread; });
  return found == counters.end() ? nullptr : *found;
}

std::vector<PerfEvent*> PerfEvent::group() {
  std::vector<PerfEvent*> all = members;
  all.insert(all.begin(), this);
  return all;
}

void PerfEvent::follow_group() {
  const auto is_on = [](const PerfEvent& event) {
    return !event.counters.empty() && event.counters.front()->is_enabled;
  };
  for (const PerfEvent* event : leader->group()) {
    if (!event->kernel_event) continue;
    ::ioctl(event->kernel_event.get(), is_on(*event) && is_on(*leader) ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE,
            0);
  }
}

Reading PerfEvent::reading(const GuestThread* only) const {
  Reading total;
  if (only == nullptr) {
    total = ended;
    total.add(ended_children);
  }
  for (const Counter* counter : counters) {
    if (only == nullptr || &counter->thread == only) total.add(counter->reading());
  }
  if (kernel_event) {
    const std::vector<uint64_t> words = read_kernel_event(*this);
    const size_t at = (attr.read_format & PERF_FORMAT_GROUP) != 0 ? 1 + time_words(attr.read_format) : 0;
    total.value = at < words.size() ? words[at] : 0;
  }
  return total;
}

std::vector<uint64_t> PerfEvent::read(const GuestThread* only) const {
  std::vector<uint64_t> words;
  const auto add_if = [&](uint64_t field, uint64_t value) {
    if ((attr.read_format & field) != 0) words.push_back(value);
  };
  const bool as_group = (attr.read_format & PERF_FORMAT_GROUP) != 0;
  const Reading first = (as_group ? leader : this)->reading(only);
  if (as_group && kernel_event && is_leader()) {
    // The kernel knows of the software members that came before any virtual one.
    words = read_kernel_event(*this);
  } else {
    words.push_back(as_group ? 1 : first.value);
    add_if(PERF_FORMAT_TOTAL_TIME_ENABLED, first.time_enabled);
    add_if(PERF_FORMAT_TOTAL_TIME_RUNNING, first.time_running);
    if (as_group) words.push_back(first.value);
    add_if(PERF_FORMAT_ID, as_group ? leader->id : id);
    add_if(PERF_FORMAT_LOST, as_group ? leader->lost : lost);
  }
  if (!as_group || words.empty()) return words;
  for (const PerfEvent* member : leader->members) {
    ++words.front();
    words.push_back(member->reading(only).value);
    add_if(PERF_FORMAT_ID, member->id);
    add_if(PERF_FORMAT_LOST, member->lost);
  }
  return words;
}

}  // namespace tally::pmu::vpmu
