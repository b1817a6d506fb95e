#include "core/process/orphans.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <algorithm>
#include <csignal>

#include "core/clock.h"
#include "core/error.h"
#include "core/log.h"
#include "core/process/proc_file.h"
#include "core/process/status.h"
#include "core/process/stop_request.h"
#include "core/process/waiter.h"
#include "core/text.h"

namespace tally::process {
namespace {

constexpr uint64_t silent_wait = 1'000'000'000;  // nanoseconds

std::string name_processes(const std::vector<Pid>& pids) {
  constexpr size_t most_named = 5;
  std::vector<std::string> names;
  for (const Pid pid : std::span(pids).first(std::min(pids.size(), most_named))) {
    names.push_back(fmt::format("{} ({})", Status(main_thread(pid)).field("Name").value_or("?"), pid));
  }
  const size_t more = pids.size() - names.size();
  return join(names, ", ") + (more == 0 ? "" : fmt::format(" and {} more", more));
}

}  // namespace

OrphanWatch::OrphanWatch(Orphans policy) : policy_(policy) {
  if (policy == Orphans::wait) notice_time_ = monotonic_now() + silent_wait;
}

void OrphanWatch::enforce(const std::function<std::vector<Pid>()>& list) {
  if (policy_ == Orphans::kill || stop_requested()) {
    notice_time_.reset();
    if (std::exchange(all_killed_, true)) return;
    for (const Pid pid : list()) ::kill(raw(pid), SIGKILL);
  } else if (notice_time_ && monotonic_now() >= *notice_time_) {
    notice_time_.reset();
    log_line(
        fmt::format("the command has ended; waiting for {}, which it left running. Ctrl-C or --orphans kill ends "
                    "what is left, and keeps the result",
                    name_processes(list())));
  }
}

Reaper::Reaper() {
  earlier_children_ = adopted();
  check_os(::prctl(PR_SET_CHILD_SUBREAPER, 1), "adopt the program's orphans");
}

Reaper::~Reaper() { ::prctl(PR_SET_CHILD_SUBREAPER, 0); }

std::vector<Pid> Reaper::adopted() const {
  const Tid self{::gettid()};
  const std::string children = read_proc_file(self, fmt::format("task/{}/children", self)).value_or("");
  std::vector<Pid> pids;
  for (const std::string_view word : split_words(children)) {
    const Pid pid{static_cast<int>(parse_unsigned(word, 10).value_or(0))};
    if (raw(pid) != 0 && std::ranges::count(earlier_children_, pid) == 0) pids.push_back(pid);
  }
  return pids;
}

int Reaper::wait(Pid command, Orphans policy) {
  int status = 0;
  while (check_os(retry_interrupted([&] { return ::waitpid(-1, &status, __WNOTHREAD); }), "wait for the program") !=
         raw(command)) {
  }
  OrphanWatch watch(policy);
  Waiter waiter;
  // The children of one that ends are ours from then on, so the list is made again once all of it has ended.
  for (std::vector<Pid> left = adopted(); !left.empty();) {
    watch.enforce([&] { return adopted(); });
    if (const auto report = waiter.wait(0, watch.deadline())) std::erase(left, Pid{raw(report->tid)});
    if (!left.empty()) continue;
    left = adopted();
    watch.note_new_process();
  }
  return status;
}

}  // namespace tally::process
