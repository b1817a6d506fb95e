#include "pmu/probes/triggers.h"

#include <algorithm>
#include <bit>

#include "core/error.h"
#include "pmu/perf/counter_set.h"
#include "pmu/perf/open_failure.h"

namespace tally::pmu::probes {
namespace {

constexpr uint64_t hit_fields = PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_ADDR;

perf_event_attr software_attr(uint64_t config) {
  return perf::make_attr({.type = PERF_TYPE_SOFTWARE, .config = config});
}

uint64_t value_of(const perf::Descriptor& event) { return event ? event.read().value_or(perf::Reading{}).value : 0; }

}  // namespace

std::vector<Watchpoint> cover(size_t event, AddressRange range, bool reads_too, size_t limit) {
  constexpr uint64_t widest = 8;
  std::vector<Watchpoint> pieces;
  while (range.size() != 0 && pieces.size() < limit) {
    const uint64_t alignment = uint64_t{1} << std::countr_zero(range.begin.value | widest);
    const uint64_t length = std::min(alignment, std::bit_floor(range.size()));
    pieces.push_back({event, range.begin, length, reads_too});
    range.begin = range.begin + length;
  }
  return pieces;
}

Triggers::Triggers(Tid tid, const std::string& subject) : tid_(tid) {
  ring_owner_ = open(software_attr(PERF_COUNT_SW_DUMMY), subject);
  // One page is ample, since the thread stops at each record.
  if (ring_owner_) ring_.emplace(ring_owner_, 1);
}

perf::Descriptor Triggers::open(perf_event_attr attr, const std::string& subject) const {
  attr.sample_period = 1;
  attr.sample_type = hit_fields;
  const perf::Scope scope = perf::Scope::thread(tid_);
  perf::Descriptor event = perf::open_planned({.attr = attr}, scope.tid, nullptr);
  if (event || event.error_number() == ESRCH) return event;
  if (event.error_number() == EMFILE) throw os_error(EMFILE, "follow " + subject + " in another thread");
  const perf::OpenFailure why = perf::explain_open_failure(event.error_number(), attr, scope);
  throw Error(fmt::format("cannot follow {}: {}", subject, why.cause), why.remedy, event.error_number());
}

// A fault is counted as it begins. A signal at that point would make the kernel abandon the fault and take it again,
// so the signal comes from the two events that mark its end.
void Triggers::trap_page_faults(const std::string& subject) {
  if (!ring_ || !(faults_ = open(software_attr(PERF_COUNT_SW_PAGE_FAULTS), subject))) return;
  faults_.redirect_output(ring_owner_);
  faults_.enable();
  for (const uint64_t config : {PERF_COUNT_SW_PAGE_FAULTS_MIN, PERF_COUNT_SW_PAGE_FAULTS_MAJ}) {
    const perf::Descriptor& end = fault_ends_.emplace_back(open(software_attr(config), subject));
    if (!end) return;
    end.signal_overflows(tid_, trigger_signal);
    end.enable();
  }
}

uint64_t Triggers::page_faults() const { return value_of(faults_); }

void Triggers::watch(const Watchpoint& watchpoint, const std::string& subject) {
  if (!ring_ || watches_.contains(watchpoint)) return;
  const perf::Watch kind = watchpoint.reads_too ? perf::Watch::access : perf::Watch::write;
  perf::Descriptor event = open(perf::make_breakpoint_attr(watchpoint.address, watchpoint.length, kind), subject);
  if (!event) return;
  event.redirect_output(ring_owner_);
  event.signal_overflows(tid_, trigger_signal);
  event.enable();
  watch_ids_[event.id()] = watchpoint;
  taken_[watchpoint] = 0;
  watches_[watchpoint] = std::move(event);
}

std::vector<Watchpoint> Triggers::watchpoints() const {
  std::vector<Watchpoint> all;
  all.reserve(watches_.size());
  for (const auto& [watchpoint, event] : watches_) all.push_back(watchpoint);
  return all;
}

uint64_t Triggers::unwatch(const Watchpoint& watchpoint) { return value_of(watches_.extract(watchpoint).mapped()); }

std::vector<Triggers::Hit> Triggers::take_hits() {
  std::vector<Hit> hits;
  if (!ring_) return hits;
  ring_->drain([&](Bytes bytes) {
    const perf::Record record = perf::parse_record(bytes, {.sample_type = hit_fields});
    const auto* sample = std::get_if<perf::SampleRecord>(&record.body);
    if (sample == nullptr) return;
    const auto watch = watch_ids_.find(record.origin.id);
    if (watch != watch_ids_.end()) ++taken_[watch->second];
    hits.push_back(
        {watch != watch_ids_.end() ? std::optional(watch->second) : std::nullopt, sample->ip, sample->data_address});
  });
  return hits;
}

bool Triggers::has_untaken_hits(size_t event) const {
  return std::ranges::any_of(watches_, [&](const auto& watch) {
    return watch.first.event == event && value_of(watch.second) > taken_.at(watch.first);
  });
}

}  // namespace tally::pmu::probes
