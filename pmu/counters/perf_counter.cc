#include "pmu/counters/perf_counter.h"

#include <sys/mman.h>
#include <sys/syscall.h>

namespace tally::pmu::counters {
namespace {

constexpr size_t overflow_ring_size = 16384;

perf_event_attr attr_for(const Request& request) {
  perf_event_attr attr = perf::make_attr(request.event);
  attr.pinned = request.pinned && request.leader == nullptr;
  attr.disabled = request.leader == nullptr;  // a member waits for its leader
  if (request.leads) attr.read_format |= PERF_FORMAT_GROUP;
#if defined(__aarch64__)
  if (request.direct) attr.config1 |= 2;  // the PMU's "rdpmc" term
#endif
  if (request.period == 0) return attr;
  attr.sample_period = request.period;
  // Either a reading or a wakeup would stop PEBS from gathering samples in its own buffer.
  const bool precise = request.event.precise != 0;
  attr.sample_type = PERF_SAMPLE_TIME | (precise ? PERF_SAMPLE_IP : PERF_SAMPLE_READ);
  attr.wakeup_events = precise ? 0 : 1;
  return attr;
}

// The protocol of perf_event_mmap_page, without its loop: the caller tries again if `lock` has moved.
uint64_t read_through_page(const volatile perf_event_mmap_page& page, uint32_t index) {
  const unsigned spare_bits = 64 - page.pmc_width;
  const auto value = static_cast<int64_t>(read_counter_register(index - 1) << spare_bits) >> spare_bits;
  return page.offset + value;
}

}  // namespace

Opened PerfCounter::open(const Request& request, perf::Scope scope) {
  const perf_event_attr attr = attr_for(request);
  const auto* leader = static_cast<const PerfCounter*>(request.leader);
  perf::Descriptor descriptor = perf::Descriptor::open(attr, scope, leader != nullptr ? &leader->descriptor_ : nullptr);
  if (!descriptor) return {nullptr, descriptor.error_number()};
  return {std::make_unique<PerfCounter>(std::move(descriptor), attr, request.period != 0 && !request.direct)};
}

PerfCounter::PerfCounter(perf::Descriptor descriptor, const perf_event_attr& attr, bool has_ring)
    : descriptor_(std::move(descriptor)), layout_(perf::Layout::of(attr)) {
  if (has_ring) ring_.emplace(descriptor_, overflow_ring_size, page_size());
}

Overflows PerfCounter::take_overflows() {
  Overflows overflows;
  if (!ring_) return overflows;
  ring_->drain([&](Bytes bytes) {
    const perf::Record record = perf::parse_record(bytes, layout_);
    if (const auto* sample = std::get_if<perf::SampleRecord>(&record.body)) {
      overflows.samples.push_back({sample->readings.empty() ? 0 : sample->readings[0].value, record.origin.time});
    } else if (const auto* throttle = std::get_if<perf::ThrottleRecord>(&record.body)) {
      overflows.throttles += throttle->stopped ? 1 : 0;
    }
  });
  return overflows;
}

Mapping PerfCounter::map_control_page() const {
  return {page_size(), PROT_READ, MAP_SHARED, descriptor_.fd(), 0, "a counter's control page"};
}

// The page's offset is the count less the register's starting value, and the count is still near 0.
std::optional<uint64_t> PerfCounter::countdown() {
  const Mapping mapping = map_control_page();
  const auto& page = *reinterpret_cast<const volatile perf_event_mmap_page*>(mapping.data());
  descriptor_.enable();
  const uint32_t index = page.index;
  const uint64_t offset = page.offset;
  descriptor_.disable();
  return index != 0 ? std::optional(offset) : std::nullopt;
}

std::optional<uint64_t> PerfCounter::count_directly(const Program& program) {
  constexpr int attempts = 50;
  const Mapping mapping = map_control_page();
  const auto& page = *reinterpret_cast<const volatile perf_event_mmap_page*>(mapping.data());
  Invocation invocation(program, {SYS_getppid}, {SYS_getppid});
  std::optional<uint64_t> count;
  descriptor_.enable();
  for (int attempt = 0; attempt < attempts && !count; ++attempt) {
    const uint32_t lock = page.lock;
    const uint32_t index = page.index;
    if (page.cap_user_rdpmc == 0 || index == 0) break;
    const uint64_t before = read_through_page(page, index);
    invocation();
    const uint64_t after = read_through_page(page, index);
    if (page.lock == lock) count = after - before;
  }
  descriptor_.disable();
  return count;
}

Invocation::Invocation(const Program& program, const Arguments::Call& start, const Arguments::Call& stop)
    : function_(reinterpret_cast<void (*)(Arguments*)>(reinterpret_cast<uintptr_t>(&program.image[program.entry]))),
      arguments_{.rounds = program.rounds, .start = start, .stop = stop, .page_size = page_size()} {
  if (!program.needs_pages) return;
  pages_ = Mapping(program.rounds * page_size(), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0,
                   "pages for a probe");
  ::madvise(pages_.data(), pages_.size(), MADV_NOHUGEPAGE);
  arguments_.pages = reinterpret_cast<uintptr_t>(pages_.data());
}

}  // namespace tally::pmu::counters
