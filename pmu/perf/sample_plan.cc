#include "pmu/perf/sample_plan.h"

#include <algorithm>

#include "core/error.h"
#include "core/text.h"
#include "events/sampling_config.h"
#include "pmu/perf/open_failure.h"

namespace tally::pmu::perf {
namespace {

constexpr uint64_t least_stack_bytes = 8192;

template <typename Test>
bool any_event(const Job& job, std::span<const size_t> indices, const Test& test) {
  return std::ranges::any_of(indices, [&](size_t index) { return std::invoke(test, job.events[index]); });
}

bool samples_memory(const events::Event& event) { return event.encodings.front().samples_memory; }

// The period is left out: asking for it makes the kernel sample every software event, whatever the period.
uint64_t sample_fields(const Job& job, std::span<const size_t> indices, const SampleShape& shape) {
  uint64_t fields = PERF_SAMPLE_IP | PERF_SAMPLE_CALLCHAIN;
  if (shape.stack_bytes != 0) fields |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
  if (any_event(job, indices, samples_data_address)) fields |= PERF_SAMPLE_ADDR;
  if (any_event(job, indices, samples_memory)) fields |= PERF_SAMPLE_WEIGHT | PERF_SAMPLE_DATA_SRC;
  if (std::ranges::any_of(indices, [&](size_t index) { return job.periods[index] == 0; })) fields |= PERF_SAMPLE_READ;
  return fields;
}

void make_sampled(perf_event_attr& attr, uint64_t period, uint64_t fields, const SampleShape& shape) {
  attr.sample_period = period;
  attr.sample_type |= fields;
  attr.exclude_callchain_kernel = attr.exclude_kernel;
  if (shape.stack_bytes != 0) {
    attr.exclude_callchain_user = true;
    attr.sample_regs_user = unwinding_registers();
    attr.sample_stack_user = static_cast<uint32_t>(align_up(shape.stack_bytes, 8));
  }
  if (shape.counts_losses) attr.read_format |= format_lost;
  if ((fields & PERF_SAMPLE_READ) != 0) attr.read_format |= PERF_FORMAT_GROUP | PERF_FORMAT_ID;
}

}  // namespace

uint64_t stack_bytes_for_ring(const Job& job, std::span<const size_t> indices, size_t ring_size) {
  constexpr uint64_t busy_moment = 128'000'000;
  uint64_t samples = 0;
  for (const size_t index : indices) {
    const events::Event& event = job.events[index];
    if (job.periods[index] == 0) continue;
    samples += event.unit == "ns" && !event.wall_clock ? busy_moment / job.periods[index] : 256;
  }
  return std::clamp(align_down(ring_size / std::max<uint64_t>(samples, 16), 8), least_stack_bytes,
                    events::stack_bytes_limit);
}

Plan plan_sampling(const Job& job, std::span<const size_t> indices, const PlanContext& context,
                   const SampleShape& shape) {
  Plan plan = plan_counters(job, indices, context);
  const uint64_t fields = sample_fields(job, indices, shape);
  Plan departures;
  for (PlannedCounter& counter : plan) {
    const events::Event& event = job.events[counter.event];
    const uint64_t period = job.periods[counter.event];
    if (period == 0 || counter.role != PlannedCounter::adds) continue;
    if (counter.leader && (fields & PERF_SAMPLE_READ) != 0) {
      throw Error(fmt::format("cannot read further counters at the samples of {}, which is in a group", event.name),
                  "sample on one event that stands alone");
    }
    make_sampled(counter.attr, period, fields, shape);
    if (!event.wall_clock || !context.kernel_allowed) continue;
    perf_event_attr attr =
        make_attr({.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CONTEXT_SWITCHES, .kernel = true});
    stamp_records(attr);
    make_sampled(attr, 1, fields, shape);
    attr.exclude_callchain_kernel = counter.attr.exclude_kernel;
    departures.push_back({.event = counter.event, .role = PlannedCounter::assists, .attr = attr, .cpu = counter.cpu});
  }
  plan.insert(plan.end(), departures.begin(), departures.end());
  return plan;
}

Plan plan_notifications(const Job& job, std::span<const size_t> indices, const Topology& topology) {
  perf_event_attr attr = make_dummy_attr();
  attr.task = attr.comm = attr.comm_exec = attr.mmap = attr.mmap2 = true;
  attr.mmap_data = any_event(job, indices, samples_data_address);
  attr.context_switch = any_event(job, indices, &events::Event::wall_clock);
  // On every CPU, even with --cpu: a process may map its code on one and run it on another.
  Plan plan;
  for (const trace::Cpu& cpu : topology) {
    plan.push_back({.event = indices.front(), .role = PlannedCounter::assists, .attr = attr, .cpu = cpu.cpu});
  }
  return plan;
}

std::vector<std::string> precision_notes(const Job& job, std::span<const size_t> indices, std::string_view vendor) {
  std::vector<std::string> notes;
  for (const size_t index : indices) {
    const events::Encoding& encoding = job.events[index].encodings.front();
    const bool precise = encoding.precise != 0 || encoding.most_precise;
    if (vendor != "intel" || !precise || !is_hardware(encoding.type) || job.periods[index] == 0) continue;
    // Every kernel does so for a clock other than its own, and those before 6.1 for that one too.
    notes.push_back(
        fmt::format("{}: the kernel overwrites each PEBS timestamp with the time at which it read the "
                    "record, so these samples may be dated late; their addresses are not affected",
                    job.events[index].name));
  }
  return notes;
}

void judge_samples(const events::Event& event, uint64_t period, const SampleSink::Books& books, uint64_t counters,
                   Count& count) {
  if (count.lost != 0) {
    degrade(count, Quality::incomplete, "samples came too fast: raise -c or --buffer-size, or lower --stack-bytes");
  }
  if (books.throttles != 0) {
    degrade(count, Quality::incomplete,
            fmt::format("the kernel throttled it {} times: raise -c", group_digits(books.throttles)));
  }
  if (count.quality == Quality::incomplete) return;
  if (period == 1 && count.quality == Quality::sampled) {
    count.quality = Quality::exact;  // the Recorder checks that against what was written
    return;
  }
  const uint64_t missing = count.value - std::min(count.value, books.weight);
  if (missing <= count.value / 10 || missing / period < 4) return;
  const std::string share = fmt::format("its samples cover {:.0f}% of it",
                                        100 * static_cast<double>(books.weight) / static_cast<double>(count.value));
  if (missing / period > counters && is_hardware(event.encodings.front().type) && count.quality != Quality::estimated) {
    degrade(count, Quality::incomplete, share + ": overflow interrupts came late, or not at all");
  } else {
    degrade(count, count.quality, share);
  }
}

}  // namespace tally::pmu::perf
