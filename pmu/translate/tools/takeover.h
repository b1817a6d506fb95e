// Takes over a program that has been running natively.
//
// The supervisor's interceptors follow what a program does to its sandbox and to its own threads, from its start. A
// program that has done any of that before it could be moved stays where it is. So does one that has opened a counter,
// which would go on to count translated code.
#pragma once

#include "pmu/tracing/successor.h"
#include "pmu/translate/supervisor/supervisor.h"

namespace tally::pmu::translate {

class Takeover final : public Successor {
 public:
  Takeover(SupervisorOptions options, Observer& observer) : supervisor_(std::move(options), observer) {}

  // For adding to, before the launch.
  Supervisor& supervisor() { return supervisor_; }

  process::Tracer& tracer() override { return supervisor_.tracer(); }
  std::function<int()> stop_at_syscalls(std::vector<process::SeccompRule> rules) override {
    return supervisor_.stop_at_syscalls(std::move(rules));
  }
  std::unique_ptr<SyscallInterceptor> interceptor() override;
  std::optional<std::string> obstacle(process::Task& task) override;
  void take_over(std::span<const RunningThread> threads) override;

  // Adds statistics and notes, if it has taken over.
  void describe(Measurement& measurement) const;

 private:
  Supervisor supervisor_;
  std::optional<std::string> lasting_obstacle_;
};

}  // namespace tally::pmu::translate
