#include "cli/options/target_options.h"

#include <algorithm>
#include <csignal>

#include "core/clock.h"
#include "core/error.h"
#include "core/escape.h"
#include "core/process/proc_file.h"
#include "core/process/stand_in.h"
#include "core/process/stop_request.h"
#include "core/text.h"
#include "events/resolver.h"
#include "pmu/perf/plan.h"
#include "pmu/sampler/recorder.h"

namespace tally::cli {
namespace {

void require_process(Pid pid) {
  if (raw(pid) == ::getpid()) throw Error("tally cannot measure itself", "check the id");
  const std::optional<std::string> status = process::read_proc_file(main_thread(pid), "status");
  if (!status) throw Error(fmt::format("there is no process {}", pid), "check the id");
  const std::string_view owner = find_field(*status, "Tgid").value_or("");
  if (owner != std::to_string(raw(pid))) {
    throw Error(fmt::format("{} is a thread of process {}", pid, owner), fmt::format("use -p {}", owner));
  }
}

uint64_t time_after(uint64_t span) {
  const uint64_t now = monotonic_now();
  return now + std::min(span, UINT64_MAX - now);
}

}  // namespace

void TargetOptions::declare(Options& options) {
  options.add("-p,--pid", "PID", "Attach to a running process, and leave it running", [this](const std::string& value) {
    const uint64_t number = parse_unsigned(value, 10).value_or(0);
    if (number == 0 || number > INT32_MAX)
      throw Error(fmt::format("--pid cannot be '{}'", value), "give one process id");
    pid = Pid{static_cast<int>(number)};
  });
  options.flag("-a,--all-cpus", whole_system, "Measure the whole system");
  options.add("-C,--cpu", "LIST", "Measure everything on these CPUs, such as 0-3,8", [this](const std::string& value) {
    cpus = parse_cpu_list(value).value_or(std::vector<int>{});
    if (cpus.empty()) throw Error(fmt::format("--cpu cannot be '{}'", value), "give a list such as 0-3,8");
    whole_system = true;
  });
  options.duration("--duration", duration, "Stop after this long; a launched program is sent SIGTERM");
  options.choice("--orphans", "WHAT", orphans, {"wait", "kill"},
                 "What to do about children that outlive the command (default: wait)");
  options.program(command, "The program to run. With -p or -a, measuring lasts as long as it does");
}

pmu::Target TargetOptions::target() const {
  if (pid && whole_system)
    throw Error("-p cannot be combined with -a or --cpu", "choose one process or the whole system");
  if (command.empty() && !pid && !whole_system) {
    throw Error("there is no command to run", "put one after --, or name a running process with -p");
  }
  if (orphans == "kill" && (pid || whole_system)) {
    throw Error("--orphans kill is for a command that is measured itself", "leave it out with -p, -a and --cpu");
  }
  if (duration == 0) throw Error("--duration cannot be 0", "give a time such as 2s or 500ms");
  if (pid) require_process(*pid);
  if (!command.empty()) process::find_program(command.front());
  pmu::Target target{.command = {.arguments = command}, .pid = pid, .whole_system = whole_system, .cpus = cpus};
  target.command.orphans = orphans == "kill" ? process::Orphans::kill : process::Orphans::wait;
  if (!cpus.empty()) pmu::perf::watched_cpus(target, pmu::perf::read_topology());
  return target;
}

void protect_attached_process(const pmu::Job& job) {
  const auto stops_it = [&](const events::Event& event) {
    return event.program && (event.program->kind != events::ProgramEvent::page_fault || !job.periods.empty());
  };
  if (job.target.pid && std::ranges::any_of(job.events, stops_it)) process::continue_behind_stand_in();
}

std::string describe_target(const pmu::Target& target) {
  if (target.pid) return fmt::format("process {}", *target.pid);
  if (target.whole_system) return target.cpus.empty() ? "the whole system" : "CPUs " + format_cpu_list(target.cpus);
  std::vector<std::string> words = target.command.arguments;
  for (std::string& word : words) word = printable(quote_shell(word));
  return join(words, " ");
}

std::vector<events::Event> resolve_events(std::span<const std::string> lists) {
  return events::Resolver().resolve_lists(lists);
}

void Schedule::start() {
  if (alarm_ || (delay_ == 0 && !duration_)) return;
  alarm_.emplace(time_after(delay_ != 0 ? delay_ : *duration_), [this]() -> std::optional<uint64_t> {
    if (std::exchange(delay_, 0) != 0) {
      if (recorder_ != nullptr) recorder_->resume();
      return duration_ ? std::optional(time_after(*duration_)) : std::nullopt;
    }
    if (recorder_ != nullptr) recorder_->stop();
    expired_ = true;
    process::request_stop();
    return std::nullopt;
  });
}

void Schedule::finished() {
  if (alarm_) alarm_->cancel();
}

void Schedule::amend(pmu::Measurement& measurement) const {
  if (delay_ != 0) measurement.notes.emplace_back("the run ended before --delay had passed");
  if (!expired_ || measurement.exit_status != 128 + SIGTERM) return;
  measurement.exit_status = 0;
  measurement.notes.emplace_back("the program was ended by SIGTERM when --duration had passed");
}

}  // namespace tally::cli
