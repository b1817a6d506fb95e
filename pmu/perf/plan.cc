#include "pmu/perf/plan.h"

#include <algorithm>
#include <array>
#include <ctime>

#include "core/error.h"
#include "core/text.h"
#include "pmu/perf/open_failure.h"

namespace tally::pmu::perf {
namespace {

constexpr unsigned highest_precision = 3;

bool serves(const events::Encoding& encoding, int cpu) {
  return encoding.cpus.empty() || std::ranges::count(encoding.cpus, cpu) != 0;
}

class Planner {
 public:
  Planner(const Job& job, const PlanContext& context)
      : job_(job), context_(context), cpus_(watched_cpus(job.target, context.topology)) {}

  void add_event(size_t index, int group) {
    const events::Event& event = job_.events[index];
    const size_t before = plan_.size();
    for (const events::Encoding& encoding : event.encodings) add(index, encoding, PlannedCounter::adds, group);
    if (plan_.size() == before) {
      throw Error(fmt::format("{} has no PMU on CPUs {}", event.name, format_cpu_list(cpus_)), "choose other CPUs");
    }
    for (const events::Encoding& encoding : event.subtracted) add(index, encoding, PlannedCounter::subtracts, group);
  }

  Plan take() { return std::move(plan_); }

 private:
  std::vector<int> cpus_for(const events::Encoding& encoding) const {
    if (!job_.target.whole_system && !context_.on_each_cpu) return {-1};
    std::vector<int> cpus = cpus_;
    if (!encoding.per_cpu_only || encoding.cpus.empty()) {
      std::erase_if(cpus, [&](int cpu) { return !serves(encoding, cpu); });
      return cpus;
    }
    // An uncore PMU is read on one CPU of each socket, which need not be among those that were chosen.
    const auto socket = [&](int cpu) { return socket_of(context_.topology, cpu); };
    cpus = encoding.cpus;
    std::erase_if(cpus, [&](int reader) { return std::ranges::count(cpus_, socket(reader), socket) == 0; });
    return cpus;
  }

  bool covers_every_cpu(const events::Event& event) const {
    return std::ranges::all_of(cpus_, [&](int cpu) {
      return std::ranges::any_of(event.encodings, [&](const events::Encoding& one) { return serves(one, cpu); });
    });
  }

  void add(size_t index, const events::Encoding& encoding, PlannedCounter::Role role, int group) {
    PlannedCounter counter{
        .event = index, .role = role, .attr = make_attr(encoding), .least_precise = encoding.precise};
    stamp_records(counter.attr);
    if (encoding.kernel_if_allowed && context_.kernel_allowed) counter.attr.exclude_kernel = false;
    if (encoding.most_precise) counter.attr.precise_ip = highest_precision;
    counter.partial = !job_.target.whole_system && !covers_every_cpu(job_.events[index]);
    const bool some_cores = !encoding.cpus.empty() && encoding.cpus.size() < context_.topology.size();
    for (const int cpu : cpus_for(encoding)) {
      counter.cpu = cpu;
      // A group cannot span two hardware PMUs, so each gets a copy of it.
      const bool own_group = encoding.per_cpu_only || (cpu == -1 && some_cores);
      const GroupKey key{group, cpu, own_group ? encoding.pmu : ""};
      if (encoding.led_by && !leaders_.contains(key)) {
        PlannedCounter assistant = counter;
        assistant.role = PlannedCounter::assists;
        assistant.attr.config = *encoding.led_by;
        assistant.attr.config1 = assistant.attr.precise_ip = assistant.least_precise = 0;
        place(assistant, key);
      }
      place(counter, key);
    }
  }

  using GroupKey = std::tuple<int, int, std::string>;

  void place(PlannedCounter counter, const GroupKey& key) {
    const auto [leader, leads] = leaders_.try_emplace(key, plan_.size());
    if (!leads) counter.leader = leader->second;
    counter.attr.disabled = leads;  // members follow their leader
    plan_.push_back(counter);
    if (job_.events[counter.event].pinned) plan_[leader->second].attr.pinned = true;
  }

  const Job& job_;
  const PlanContext& context_;
  std::vector<int> cpus_;
  Plan plan_;
  std::map<GroupKey, size_t> leaders_;
};

// Counters that take turns at one job: those that follow a thread over several CPUs or kinds of core.
struct Relay {
  Reading sum;
  std::vector<const CounterReading*> legs;

  void add(const CounterReading& leg) {
    legs.push_back(&leg);
    sum.value += leg.reading->value;
    sum.time_running += leg.reading->time_running;
    sum.time_enabled = std::max(sum.time_enabled, leg.reading->time_enabled);
  }

  uint64_t missed_time() const {
    return is_hardware(legs.front()->counter->attr.type)
               ? sum.time_enabled - std::min(sum.time_enabled, sum.time_running)
               : 0;
  }
  // On a running thread, legs are started and read one after another, so their times need not quite agree. Such a gap
  // is no reason to scale the count, but it cannot be told from a short time off the PMU.
  bool needs_scaling() const { return missed_time() > (legs.size() > 1 ? sum.time_enabled / 1000 : 0); }
};

using Relays = std::map<std::tuple<PlannedCounter::Role, size_t, const PlannedCounter*>, Relay>;

// By role first, so that what is subtracted comes last.
Relays relays_of(size_t event, std::span<const CounterReading> readings, uint64_t least_time, Count& count) {
  Relays relays;
  for (const CounterReading& one : readings) {
    if (one.counter->event != event || one.counter->role == PlannedCounter::assists) continue;
    if (one.reading) {
      relays[{one.counter->role, one.opening, one.tid == -1 ? one.counter : nullptr}].add(one);
    } else {
      degrade(count, Quality::incomplete, "it is pinned, and found no free counter on the PMU");
    }
  }
  for (auto& [key, relay] : relays) relay.sum.time_enabled = std::max(relay.sum.time_enabled, least_time);
  return relays;
}

// A short thread may end before its turn on the PMU. It is then taken to have counted at the rate of all the threads.
Reading all_threads(const Relays& relays, PlannedCounter::Role role) {
  Reading all;
  for (const auto& [key, relay] : relays) {
    if (std::get<0>(key) != role || relay.legs.front()->tid == -1) continue;
    all.value += relay.sum.value;
    all.time_enabled += relay.sum.time_enabled;
    all.time_running += relay.sum.time_running;
  }
  return all;
}

double running_share(const Reading& reading) {
  return static_cast<double>(reading.time_running) / static_cast<double>(reading.time_enabled);
}

uint64_t scaled_value(const Relay& relay, const CounterReading* leg, const Reading& all) {
  if (relay.sum.time_running != 0) {
    return Reading{leg->reading->value, relay.sum.time_enabled, relay.sum.time_running}.scaled().value_or(0);
  }
  if (leg != relay.legs.front() || all.time_running == 0) return 0;
  return static_cast<uint64_t>(static_cast<__uint128_t>(all.value) * relay.sum.time_enabled / all.time_running);
}

void explain_missed_time(double share, bool partial, Count& count) {
  if (partial) {
    degrade(count, Quality::incomplete,
            fmt::format("only some cores have this event, and it counted for {:.1f}% of the time", share * 100));
  } else if (share == 0) {
    degrade(count, Quality::incomplete,
            "it never got a counter: its group is too large for the PMU, or others hold the counters");
  } else {
    degrade(count, Quality::estimated, fmt::format("multiplexed: scaled up from {:.1f}% of the time", share * 100));
  }
}

void add_signed(uint64_t& total, uint64_t value, PlannedCounter::Role role) {
  total = role == PlannedCounter::adds ? total + value : total - std::min(total, value);
}

}  // namespace

std::vector<int> watched_cpus(const Target& target, const Topology& topology) {
  std::vector<int> online;
  for (const trace::Cpu& cpu : topology) online.push_back(cpu.cpu);
  for (const int cpu : target.cpus) {
    if (std::ranges::binary_search(online, cpu)) continue;
    throw Error(fmt::format("CPU {} is not online", cpu), "choose among " + format_cpu_list(online));
  }
  return target.cpus.empty() ? online : target.cpus;
}

Plan plan_counters(const Job& job, std::span<const size_t> indices, const PlanContext& context) {
  const auto is_read_at_samples = [&](size_t index) { return index < job.periods.size() && job.periods[index] == 0; };
  const auto group_of = [&](size_t index) {
    return job.events[index].group != 0 ? job.events[index].group : -1 - static_cast<int>(index);
  };
  Planner planner(job, context);
  std::optional<int> first_group;
  for (const size_t index : indices) {
    if (is_read_at_samples(index)) continue;
    planner.add_event(index, group_of(index));
    if (!first_group) first_group = group_of(index);
  }
  for (const size_t index : indices) {
    if (!is_read_at_samples(index)) continue;
    if (!first_group) {
      throw Error(fmt::format("{} can be read only at the samples of the perf engine", job.events[index].name),
                  "sample on a clock or a hardware event, with --engine perf");
    }
    planner.add_event(index, *first_group);
  }
  return planner.take();
}

void stamp_records(perf_event_attr& attr) {
  attr.sample_type |= PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU;
  attr.sample_id_all = true;
  attr.use_clockid = true;
  attr.clockid = CLOCK_MONOTONIC;
}

perf_event_attr make_dummy_attr() {
  perf_event_attr attr = make_attr({.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_DUMMY});
  stamp_records(attr);
  return attr;
}

void degrade(Count& count, Quality quality, std::string_view reason) {
  // That a figure was scaled says more than that no probe has confirmed its counter. The note keeps both.
  const bool scaled = std::min(count.quality, quality) == Quality::estimated;
  count.quality = worse(count.quality, quality);
  if (scaled && count.quality == Quality::unverified) count.quality = Quality::estimated;
  if (reason.empty() || count.note.find(reason) != std::string::npos) return;
  if (!count.note.empty()) count.note += "; ";
  count.note += reason;
}

EventSum sum_readings(size_t event, std::span<const CounterReading> readings, uint64_t least_time) {
  EventSum result;
  const Relays relays = relays_of(event, readings, least_time, result.count);
  const std::array by_role = {all_threads(relays, PlannedCounter::adds),
                              all_threads(relays, PlannedCounter::subtracts)};
  std::optional<double> least_share;
  uint64_t gaps = 0;
  bool partial = false;
  for (const auto& [key, relay] : relays) {
    const PlannedCounter::Role role = std::get<0>(key);
    const Reading& all = by_role.at(role);
    const bool missed = relay.needs_scaling();
    if (!missed) gaps += relay.missed_time();
    partial = relay.legs.front()->counter->partial;
    if (missed) least_share = std::min(least_share.value_or(1), running_share(all.time_enabled != 0 ? all : relay.sum));
    if (role == PlannedCounter::adds) result.time_running += relay.sum.time_running;
    for (const CounterReading* leg : relay.legs) {
      const uint64_t value = missed && !partial ? scaled_value(relay, leg, all) : leg->reading->value;
      add_signed(result.raw, leg->reading->value, role);
      add_signed(result.count.value, value, role);
      if (leg->counter->cpu != -1) add_signed(result.by_cpu[leg->counter->cpu], value, role);
      if (leg->tid != -1) add_signed(result.by_thread[leg->tid], value, role);
    }
  }
  if (least_share) {
    explain_missed_time(*least_share, partial, result.count);
  } else if (gaps != 0) {
    degrade(result.count, partial ? Quality::incomplete : Quality::estimated,
            fmt::format("it may have been off the PMU for {} ns", group_digits(gaps)));
  }
  return result;
}

}  // namespace tally::pmu::perf
