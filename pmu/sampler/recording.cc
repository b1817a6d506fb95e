#include "pmu/sampler/recording.h"

#include <linux/perf_event.h>
#include <sys/stat.h>

#include <algorithm>

#include "core/error.h"
#include "core/files.h"
#include "core/host/facts.h"
#include "core/log.h"
#include "core/text.h"
#include "events/resolver.h"
#include "events/syntax.h"
#include "pmu/perf/open_failure.h"
#include "pmu/perf/topology.h"

namespace tally::pmu {
namespace {

constexpr uint64_t shortest_clock_period = 10'000;  // the kernel silently raises anything shorter to this

bool counts_time(const events::Event& event) { return event.unit == "ns"; }

uint64_t default_period(const events::Event& event) {
  if (counts_time(event)) return event.wall_clock ? 20'000'000 : 1'000'000;
  const bool frequent = event.portable || (!event.encodings.empty() && perf::is_hardware(event.encodings.front().type));
  if (!frequent) return 1;
  const events::Encoding* first = event.encodings.empty() ? nullptr : &event.encodings.front();
  const bool cycles = first != nullptr && first->type == PERF_TYPE_HARDWARE &&
                      (first->config & PERF_HW_EVENT_MASK) == PERF_COUNT_HW_CPU_CYCLES;
  return cycles ? 1'000'000 : 100'000;
}

uint64_t period_for(const events::Event& event, std::optional<events::Period> period) {
  if (!period) return default_period(event);
  if (period->is_time && !counts_time(event)) {
    throw Error(fmt::format("the period of {} cannot be a time", event.name), "give a number of events, such as 1000");
  }
  if (counts_time(event) && period->value < shortest_clock_period) {
    throw Error(fmt::format("a period of {} ns is too short for {}", period->value, event.name),
                "give a time of 10us or more, such as -c 1ms");
  }
  return period->value;
}

// A config's mode is a modifier on each of its events.
std::vector<std::string> in_mode(std::vector<std::string> lists, std::string_view letters) {
  for (std::string& list : lists) {
    if (letters.empty()) break;
    std::vector<std::string> names;
    for (const events::ListedEvent& event : events::split_event_list(list)) {
      const bool takes_modifiers = !events::parse_program_event(event.text);
      names.push_back(takes_modifiers ? events::with_modifiers(event.text, letters) : event.text);
    }
    list = join(names, ",");
  }
  return lists;
}

std::vector<std::string> command_of_process(Pid pid) {
  std::string line = try_read_file(fmt::format("/proc/{}/cmdline", pid)).value_or("");
  while (line.ends_with('\0')) line.pop_back();
  const std::vector<std::string_view> words = split(line, '\0');
  return {words.begin(), words.end()};
}

bool is_weighted(const Job& job, size_t index) {
  return needs_values(job, index) &&
         (job.values.weight || job.events[index].program->kind == events::ProgramEvent::allocated_bytes);
}

bool is_own_target(const Target& target) {
  if (!target.pid) return !target.whole_system;
  // A process that has changed its user, or may not be dumped, has files that are root's.
  struct stat status{};
  return !target.whole_system && ::stat(fmt::format("/proc/{}/maps", *target.pid).c_str(), &status) == 0 &&
         status.st_uid == ::geteuid();
}

}  // namespace

void set_sampled_events(const events::SamplingConfig& config, std::vector<std::string> lists, Job& job) {
  if (lists.empty()) lists = in_mode({config.event}, config.mode_letters());
  for (const events::Event& event : events::Resolver().resolve_lists(lists))
    job.periods.push_back(period_for(event, config.period));
  for (const std::string& list : in_mode(config.counters, config.mode_letters())) lists.push_back(list);
  job.events = events::Resolver().resolve_lists(lists);
  job.periods.resize(job.events.size(), 0);
}

trace::Header make_trace_header(const Job& job, std::span<const std::string> engines) {
  trace::Header header{.command = job.target.pid ? command_of_process(*job.target.pid) : job.target.command.arguments,
                       .host = host::to_key_values(host::read_facts()),
                       .cpus = perf::read_topology()};
  if (job.software.exact != SoftwareSettings::Exact::no) header.content = trace::Content::exact_flat;
  if (job.software.exact == SoftwareSettings::Exact::paths) header.content = trace::Content::exact_paths;
  for (size_t i = 0; i < job.events.size(); ++i) {
    const events::Event& event = job.events[i];
    header.events.push_back({.name = event.name,
                             .encoding = events::describe_encodings(event),
                             .period = i < job.periods.size() ? job.periods[i] : 1,
                             .unit = counts_time(event) ? trace::Unit::nanoseconds : trace::Unit::count,
                             .engine = i < engines.size() ? engines[i] : "",
                             .weighted = is_weighted(job, i)});
  }
  return header;
}

Recording::Recording(const std::string& path, trace::Header header, Job& job, const RecorderOptions& options)
    : writer_(path, std::move(header)), recorder_(writer_, options) {
  if (is_own_target(job.target) && !job.values.keep) writer_.allow_sharing();
  job.recorder = &recorder_;
  job.observers.insert(job.observers.begin(), {&recorder_, this});
}

Recording::~Recording() {
  const bool worth_keeping =
      started_ && (recorder_.samples() != 0 || writer_.header().content != trace::Content::samples);
  try {
    if (!finished_ && !worth_keeping) writer_.discard();
  } catch (const Error& error) {
    log_line(error.what());
  }
}

trace::Summary Recording::finish(const Measurement& measurement) {
  finished_ = true;
  return recorder_.finish(measurement);
}

}  // namespace tally::pmu
