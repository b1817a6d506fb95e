// The engines that Tally has. cli/options/engine_options.cc puts them together.
#pragma once

#include <functional>

#include "pmu/engine.h"
#include "pmu/translate/x86_64/memory_access.h"

namespace tally::pmu {

// Says how far this host's hardware counter for an event can be trusted: exact, unverified, or not at all.
using HardwareJudge = std::function<Offer(const events::Event&)>;

// perf_event_open.
std::unique_ptr<Engine> make_perf_engine(HardwareJudge judge);
// Program-level events, from probes, watchpoints and system call stops. It observes under any driver.
std::unique_ptr<Engine> make_ptrace_engine();
// Samples time under ptrace, for where perf_event_open is forbidden. Its name is ptrace too.
std::unique_ptr<Engine> make_timer_engine();
// Runs a program natively under ptrace, with probes as breakpoints.
std::unique_ptr<Driver> make_ptrace_driver();
// Binary translation. With no arguments it needs no Zydis, and lacks a few old AMD instructions and the addresses of
// memory accesses.
std::unique_ptr<Engine> make_translate_engine(translate::DecodeFunction decode_rare = nullptr,
                                              translate::AccessFunction find_accesses = nullptr);
// Single-stepping.
std::unique_ptr<Engine> make_step_engine();

}  // namespace tally::pmu
