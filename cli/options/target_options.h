// What `stat` and `record` measure, and for how long.
#pragma once

#include "cli/command.h"
#include "pmu/alarm.h"
#include "pmu/engine.h"

namespace tally::cli {

struct TargetOptions {
  std::vector<std::string> command;
  std::optional<Pid> pid;
  bool whole_system = false;
  std::vector<int> cpus;
  std::optional<uint64_t> duration;
  std::string orphans = "wait";

  void declare(Options& options);
  // Throws if the options name nothing to measure, or contradict each other.
  pmu::Target target() const;
};

// If the job will put breakpoints in a running process, makes sure that they are taken out even if tally is killed.
// Call it before any thread is started.
void protect_attached_process(const pmu::Job& job);

// "./work 10", "process 1234", "CPUs 0-3" or "the whole system", safe to print.
std::string describe_target(const pmu::Target& target);

// The events of some -e options. Throws, with suggestions, on an unknown name.
std::vector<events::Event> resolve_events(std::span<const std::string> lists);

// As an observer, carries out --delay and --duration. The duration starts when the delay ends.
class Schedule final : public pmu::Observer {
 public:
  // The recorder, if there is one, is resumed after a delay that is not 0, and paused when the time is up.
  Schedule(uint64_t delay, std::optional<uint64_t> duration, pmu::Recorder* recorder = nullptr)
      : delay_(delay), duration_(duration), recorder_(recorder) {}

  void launched(Pid /*pid*/) override { start(); }
  void attached(std::optional<Pid> /*pid*/) override { start(); }
  void finished() override;
  bool has_expired() const { return expired_; }
  // A program that was ended because its time was up has not failed.
  void amend(pmu::Measurement& measurement) const;

 private:
  void start();

  uint64_t delay_;
  std::optional<uint64_t> duration_;
  pmu::Recorder* recorder_;
  bool expired_ = false;
  std::optional<pmu::Alarm> alarm_;
};

}  // namespace tally::cli
