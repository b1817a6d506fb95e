#include "pmu/tracing/collection.h"

#include <fmt/core.h>

#include <utility>

namespace tally::pmu {

void Collection::begin(Thread& thread, Thread* parent, const SoftwareCounts& now) {
  const auto creator = threads_.find(parent);
  Collector collector = creator == threads_.end() ? Collector{std::make_shared<Process>()} : creator->second;
  if (collector.process->pid == thread.task().pid()) {
    collector.is_toggled_on = false;
  } else {
    collector.process = std::make_shared<Process>(*collector.process);
    collector.process->pid = thread.task().pid();
    collector.process->part = parts_.size();
    parts_.emplace_back();
    name_last_part(*collector.process);
  }
  collector.part.reset();
  threads_[&thread] = collector;
  catch_up(thread, now);
}

void Collection::finish_part(Process& process, std::string region) {
  Part& part = parts_[std::exchange(process.part, parts_.size())];
  part.region = std::move(region);
  part.entries = 1;
  parts_.emplace_back();
}

// Callgrind dumps what is left at the end. In a program that only dumps, that is the rest of the run, and no region.
void Collection::name_last_part(const Process& process) {
  const bool is_chosen = process.has_toggled || process.is_instrumented || (process.has_zeroed && process.dumps == 0);
  parts_[process.part].region = is_chosen ? "callgrind" : "";
}

bool Collection::request(const Thread& thread, const Mark& mark, const SoftwareCounts& now) {
  Collector& collector = threads_.at(&thread);
  Process& process = *collector.process;
  const bool concerns_all = mark.kind != Mark::toggle || !process.has_toggled;
  switch (mark.kind) {
    case Mark::dump:
      ++process.dumps;
      finish_part(process, mark.name.empty() ? fmt::format("dump {}", process.dumps) : mark.name);
      break;
    case Mark::zero:
      process.has_zeroed = true;
      finish_part(process, "");
      break;
    case Mark::toggle:
      if (!std::exchange(process.has_toggled, true)) finish_part(process, "");
      collector.is_toggled_on = !collector.is_toggled_on;
      break;
    default:
      if (mark.kind == Mark::start && !process.is_instrumented) finish_part(process, "");
      process.is_instrumented = mark.kind == Mark::start;
  }
  name_last_part(process);
  const std::optional<size_t> before = collector.part;
  catch_up(thread, now);
  const bool turns_on = mark.kind == Mark::toggle || mark.kind == Mark::start;
  if (turns_on && collector.part && collector.part != before) ++parts_[*collector.part].entries;
  return concerns_all;
}

void Collection::catch_up(const Thread& thread, const SoftwareCounts& now) {
  const auto found = threads_.find(&thread);
  if (found == threads_.end()) return;
  Collector& collector = found->second;
  if (collector.part) {
    parts_[*collector.part].counts.add(now);
    parts_[*collector.part].counts.subtract(collector.since);
  }
  const Process& process = *collector.process;
  const bool collects = process.is_instrumented.value_or(true) && (collector.is_toggled_on || !process.has_toggled);
  collector.part = collects ? std::optional(process.part) : std::nullopt;
  collector.since = now;
}

void Collection::end(const Thread& thread, const SoftwareCounts& now) {
  catch_up(thread, now);
  threads_.erase(&thread);
}

std::optional<size_t> Collection::part_of(const Thread& thread) const {
  const auto found = threads_.find(&thread);
  return found == threads_.end() ? std::nullopt : found->second.part;
}

}  // namespace tally::pmu
