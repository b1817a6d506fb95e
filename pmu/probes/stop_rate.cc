#include "pmu/probes/stop_rate.h"

#include <ctime>
#include <utility>

namespace tally::pmu::probes {
namespace {

constexpr unsigned stops_in_round = 2048;
constexpr unsigned stops_between_readings = 64;
// In nanoseconds of a program's CPU time, with the stop's own share. A stop takes about 25 microseconds in all.
// Translation slows a program by a half, and with checks of its writes to between two and three times.
constexpr uint64_t probe_break_even = 80'000;
constexpr uint64_t watch_break_even = 50'000;

uint64_t process_cpu_time(Pid pid) {
  clockid_t clock{};
  timespec time{};
  if (::clock_getcpuclockid(raw(pid), &clock) != 0 || ::clock_gettime(clock, &time) != 0) return 0;
  return static_cast<uint64_t>(time.tv_sec) * 1'000'000'000 + time.tv_nsec;
}

}  // namespace

bool StopRate::note_stop(Pid pid, bool is_watch) {
  break_even_ += is_watch ? watch_break_even : probe_break_even;
  if (++stops_ % stops_between_readings != 0) return false;
  // What a process did before its first reading says nothing of how close its events are.
  const uint64_t now = process_cpu_time(pid);
  uint64_t& last = cpu_times_.try_emplace(pid, now).first->second;
  cpu_time_ += now - std::min(std::exchange(last, now), now);
  if (stops_ < stops_in_round) return false;
  stops_ = 0;
  return std::exchange(cpu_time_, 0) < std::exchange(break_even_, 0);
}

}  // namespace tally::pmu::probes
