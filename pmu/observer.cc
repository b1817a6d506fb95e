#include "pmu/observer.h"

#include <algorithm>

#include "pmu/inline_events.h"

namespace tally::pmu {

Interest Observers::interest() const {
  Interest all;
  for (const Observer* observer : observers_) {
    const Interest one = observer->interest();
    all.threads |= one.threads;
    all.code |= one.code;
    all.stack_depth = std::max(all.stack_depth, one.stack_depth);
    all.syscalls.insert(all.syscalls.end(), one.syscalls.begin(), one.syscalls.end());
  }
  return all;
}

void Observers::launched(Pid pid) {
  for (Observer* observer : observers_) observer->launched(pid);
}

void Observers::attached(std::optional<Pid> pid) {
  for (Observer* observer : observers_) observer->attached(pid);
}

void Observers::thread_started(Thread& thread, Thread* parent) {
  for (Observer* observer : observers_) observer->thread_started(thread, parent);
}

void Observers::program_loaded(Thread& thread) {
  for (Observer* observer : observers_) observer->program_loaded(thread);
}

void Observers::code_changed(Thread& thread) {
  for (Observer* observer : observers_) observer->code_changed(thread);
}

void Observers::probe_hit(Thread& thread, Address address) {
  for (Observer* observer : observers_) observer->probe_hit(thread, address);
}

void Observers::probe_missed(Thread& thread, Address address) {
  for (Observer* observer : observers_) observer->probe_missed(thread, address);
}

void Observers::syscall_entered(Thread& thread, long number) {
  for (Observer* observer : observers_) observer->syscall_entered(thread, number);
}

void Observers::syscall_exited(Thread& thread) {
  for (Observer* observer : observers_) observer->syscall_exited(thread);
}

SignalFate Observers::signal_arrived(Thread& thread, const siginfo_t& info) {
  for (Observer* observer : observers_) {
    if (observer->signal_arrived(thread, info) == SignalFate::discard) return SignalFate::discard;
  }
  return SignalFate::deliver;
}

void Observers::thread_ending(Thread& thread) {
  for (Observer* observer : observers_) observer->thread_ending(thread);
}

void Observers::events_logged(Thread& thread, std::span<const LoggedEvent> events) {
  for (Observer* observer : observers_) observer->events_logged(thread, events);
}

void Observers::probe_counted(Thread& thread, Address address, uint64_t times) {
  for (Observer* observer : observers_) observer->probe_counted(thread, address, times);
}

void Observers::accesses_missed(Thread& thread) {
  for (Observer* observer : observers_) observer->accesses_missed(thread);
}

void Observers::driver_changed(Thread& thread) {
  for (Observer* observer : observers_) observer->driver_changed(thread);
}

void Observers::finished() {
  for (Observer* observer : observers_) observer->finished();
}

}  // namespace tally::pmu
