#include "pmu/perf/perf_engine.h"

#include <algorithm>

#include "core/host/cpu.h"
#include "pmu/perf/counter_set.h"
#include "pmu/perf/meters.h"
#include "pmu/perf/open_failure.h"

namespace tally::pmu {
namespace {

uint64_t sampling_period(const Job& job, size_t index) {
  return job.records() && index < job.periods.size() ? job.periods[index] : 0;
}

// What rules an event out before the kernel is asked.
std::optional<Offer> unfit_for_job(const Job& job, size_t index) {
  const events::Event& event = job.events[index];
  const bool sampled = sampling_period(job, index) != 0;
  if (event.wall_clock && !sampled)
    return Offer::none("it can only be sampled", "use 'tally record --config thread-time'");
  if (event.wall_clock && !job.target.cpus.empty()) {
    return Offer::none("a thread that waits is on no CPU", "use -a instead of --cpu");
  }
  // The kernel would drop the low bits without a word, and every weight would be too large.
  if (event.encodings.front().pmu.starts_with("ibs_") && sampling_period(job, index) % 16 != 0) {
    return Offer::none("IBS takes only periods that are multiples of 16", "give one with -c, such as 100k");
  }
  if (sampled && !event.subtracted.empty()) {
    return Offer::none("on this CPU it is the difference of two counters, which cannot be sampled");
  }
  const bool uncore = std::ranges::any_of(event.encodings, &events::Encoding::per_cpu_only);
  if (uncore && job.records()) {
    return Offer::none("its PMU counts for a whole socket, and takes no samples", "count it with 'tally stat -a'");
  }
  if (uncore && !job.target.whole_system) {
    return Offer::none("its PMU counts for a whole socket, and not for one program", "add -a");
  }
  return std::nullopt;
}

class PerfEngine final : public Engine {
 public:
  PerfEngine(perf::EngineHost host, HardwareJudge judge) : host_(std::move(host)), judge_(std::move(judge)) {}

  std::string_view name() const override { return "perf"; }

  Offer offer(const Job& job, size_t index) const override {
    const events::Event& event = job.events[index];
    if (event.encodings.empty()) return without_encoding(event);
    if (const std::optional<Offer> refusal = unfit_for_job(job, index)) return *refusal;
    for (const events::Encoding& encoding : event.encodings) {
      if (const std::optional<Offer> refusal = try_opening(job, encoding, sampling_period(job, index))) return *refusal;
    }
    const events::Encoding& first = event.encodings.front();
    Offer offer = perf::is_hardware(first.type) ? judge_hardware(job, event) : Offer{Quality::exact};
    // Even at a period of 1 the kernel drops samples sooner than wait, so an engine that can wait is the better.
    if (offer.quality && job.records()) offer.quality = worse(*offer.quality, Quality::sampled);
    return offer;
  }

  std::unique_ptr<Meter> meter(const Job& job, std::vector<size_t> indices) const override {
    perf::Order order{job, job.perf != nullptr ? *job.perf : perf::Settings{}, std::move(indices)};
    for (const size_t index : order.indices) {
      const Offer promise = offer(job, index);
      const Quality quality = promise.quality.value_or(Quality::unverified);
      order.promised[index] = {
          .quality = quality, .engine = "perf", .note = quality > Quality::sampled ? promise.reason : ""};
    }
    return job.records() ? perf::make_sampling_meter(std::move(order)) : perf::make_counting_meter(std::move(order));
  }

 private:
  const perf::AccessFacts& facts() const {
    if (!facts_) facts_ = perf::AccessFacts::of(host_.source);
    return *facts_;
  }

  // The probes run where this process may, and a target that it did not launch may run elsewhere.
  Offer judge_hardware(const Job& job, const events::Event& event) const {
    Offer offer = judge_(event);
    if (offer.quality != Quality::exact || (!job.target.pid && !job.target.whole_system)) return offer;
    const host::Cpu cpu = host::read_cpu(host_.source);
    if (std::ranges::none_of(cpu.groups, [&](const auto& group) { return cpu.allowed_in(group).empty(); }))
      return offer;
    return {Quality::unverified, "no probe could run on one kind of core", "run tally without taskset"};
  }

  Offer without_encoding(const events::Event& event) const {
    if (event.why_no_encoding.empty()) return Offer::none();
    const perf::OpenFailure failure =
        perf::explain_open_failure(ENOENT, perf::make_attr({.type = PERF_TYPE_RAW}), perf::Scope::self(), facts());
    if (failure.kind == perf::OpenFailure::no_pmu) return Offer::none(failure.cause, failure.remedy);
    return Offer::none(event.why_no_encoding);
  }

  // Nothing if the kernel accepts the counter, which is never enabled.
  std::optional<Offer> try_opening(const Job& job, const events::Encoding& encoding, uint64_t period) const {
    perf::PlannedCounter counter{.attr = perf::make_attr(encoding), .least_precise = encoding.precise};
    counter.attr.sample_period = period;
    if (period == 0) counter.attr.precise_ip = counter.least_precise = 0;
    int tid = job.target.pid ? raw(*job.target.pid) : 0;
    if (job.target.whole_system) {
      tid = -1;
      counter.cpu = encoding.cpus.empty() ? perf::watched_cpus(job.target, perf::read_topology(host_.source)).front()
                                          : encoding.cpus.front();
    }
    int error = host_.refusal(counter, tid);
    // A process lives on without its first thread.
    if (error == ESRCH) error = host_.refusal(counter, tid = 0);
    if (error == 0) return std::nullopt;
    const perf::OpenFailure failure = perf::explain_open_failure(error, counter.attr, {tid, counter.cpu}, facts());
    return Offer::none(failure.cause, failure.remedy);
  }

  perf::EngineHost host_;
  HardwareJudge judge_;
  mutable std::optional<perf::AccessFacts> facts_;
};

}  // namespace

std::unique_ptr<Engine> perf::make_engine_for(EngineHost host, HardwareJudge judge) {
  return std::make_unique<PerfEngine>(std::move(host), std::move(judge));
}

std::unique_ptr<Engine> make_perf_engine(HardwareJudge judge) {
  const auto refusal = [](const perf::PlannedCounter& counter, int tid) {
    return perf::open_planned(counter, tid).error_number();
  };
  return perf::make_engine_for({host::this_machine(), refusal}, std::move(judge));
}

}  // namespace tally::pmu
