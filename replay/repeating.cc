#include "replay/repeating.h"

#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "core/scratch.h"
#include "pmu/sampler/recording.h"

namespace tally::replay {
namespace {

// A flat profile costs no more than counting, so every run takes one: a rare difference would not come again.
pmu::Measurement run_once(pmu::Job job, const RepeatPlan& plan, std::vector<std::string>& inputs) {
  const bool needs_controller = plan.take_profile || plan.pins.deterministic || plan.pins.cpu_profile != "native";
  const auto controller =
      needs_controller ? make_pinning_controller(plan.pins, plan.take_profile ? &inputs : nullptr) : nullptr;
  job.software.controller = controller.get();
  if (!plan.take_profile) return plan.measure(job);

  const ScratchDirectory scratch;
  job.periods.assign(job.events.size(), 1);
  job.software.exact = pmu::SoftwareSettings::Exact::flat;
  pmu::Recording recording(scratch.file("run.tally"), pmu::make_trace_header(job), job);
  pmu::Measurement measurement = plan.measure(job);
  recording.finish(measurement);
  plan.take_profile(scratch.file("run.tally"));
  return measurement;
}

// Only the first run is shown in full, but the spread rests on all of them.
void carry_over_failures(const pmu::Measurement& later, uint64_t run, pmu::Measurement& first) {
  if (first.exit_status == 0 && later.exit_status != 0) {
    first.exit_status = later.exit_status;
    first.notes.push_back(fmt::format("the exit status is that of run {}", run));
  }
  for (size_t i = 0; i < later.counts.size(); ++i) {
    if (is_doubtful(first.counts[i].quality) || !is_doubtful(later.counts[i].quality)) continue;
    first.counts[i].quality = later.counts[i].quality;
    first.counts[i].note = fmt::format("in run {}: {}", run, later.counts[i].note);
  }
}

}  // namespace

InputMark::InputMark() : position_(::lseek(STDIN_FILENO, 0, SEEK_CUR)) {}

void InputMark::rewind() const {
  if (position_ >= 0) ::lseek(STDIN_FILENO, position_, SEEK_SET);
}

bool can_profile(const pmu::Job& job) {
  return is_supported && std::ranges::all_of(job.events, [](const auto& event) { return event.portable.has_value(); });
}

RepeatedRuns run_repeatedly(const pmu::Job& job, const RepeatPlan& plan) {
  RepeatedRuns result;
  result.values.resize(job.events.size());
  const InputMark input;
  for (uint64_t run = 1; run <= plan.runs; ++run) {
    input.rewind();
    std::vector<std::string> inputs;
    const pmu::Measurement counted = run_once(job, plan, inputs);
    result.unpinned_inputs.insert(inputs.begin(), inputs.end());
    for (size_t i = 0; i < job.events.size(); ++i) result.values[i].push_back(counted.counts[i].value);
    if (run == 1) result.first = counted;
    carry_over_failures(counted, run, result.first);
    const int status = counted.exit_status;
    if (status == 128 + SIGINT || status == 128 + SIGTERM || status == 128 + SIGHUP) break;
  }
  return result;
}

}  // namespace tally::replay
