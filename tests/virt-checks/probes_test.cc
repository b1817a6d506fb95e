#include "virt-checks/probes/probes.h"

#include <doctest/doctest.h>
#include <linux/hw_breakpoint.h>
#include <linux/perf_event.h>

#include "core/host/cpu.h"
#include "core/text.h"
#include "pmu/counters/perf_machine.h"
#include "pmu/sim/execution.h"
#include "virt-checks/isolation.h"

namespace tally::checks {
namespace {

using events::Portable;

// The real machine pins its thread and turns on all of its events, so it gets a process of its own.
std::string on_this_machine(const std::function<std::string(pmu::counters::Machine&)>& work) {
  return isolate(120'000'000'000,
                 [&](int output) {
                   const auto machine = pmu::counters::make_perf_machine();
                   machine->pin(host::read_cpu().allowed.front());
                   const std::string answer = work(*machine);
                   std::ignore = ::write(output, answer.data(), answer.size());
                 })
      .output;
}

// A breakpoint on the first instruction of a probe's body is a counter of rounds that every machine has.
events::Encoding round_counter(const Probe& probe) {
  const pmu::counters::Program program = probe.program(1);
  const uint64_t offset = pmu::sim::step_through(program).front().offset;
  const uint64_t length = host::read_cpu().architecture == "x86_64" ? sizeof(long) : 4;
  return {PERF_TYPE_BREAKPOINT, HW_BREAKPOINT_X, reinterpret_cast<uintptr_t>(&program.image[offset]), length};
}

}  // namespace

TEST_CASE("single-stepping confirms what each probe declares") {
  for (const Probe* probe : all_probes()) {
    if (!probe->available()) continue;
    for (const uint64_t rounds : {1, 2, 11}) {
      INFO(std::string(probe->name), " for ", rounds, " rounds");
      pmu::sim::Activity total;
      for (const auto& instruction : pmu::sim::step_through(probe->program(rounds))) total.add(instruction.activity);
      for (const Portable event : {Portable::instructions, Portable::branches, Portable::cond_branches,
                                   Portable::taken_branches, Portable::calls, Portable::returns}) {
        CHECK(total.counts[event] == probe->expected(event, rounds));
      }
    }
  }
}

TEST_CASE("each probe runs on this machine, between the calls that turn counters on and off") {
  for (const Probe* probe : all_probes()) {
    if (!probe->available()) continue;
    INFO(std::string(probe->name));
    const events::Encoding rounds = round_counter(*probe);
    CHECK(on_this_machine([&](pmu::counters::Machine& machine) {
            const auto opened = machine.open({rounds, 8});
            machine.run(probe->program(20), {.rival = true, .other_cpu = host::read_cpu().online.back()});
            std::string answer = std::to_string(opened.counter->read().value().value);
            for (const auto& sample : opened.counter->take_overflows().samples) {
              answer += " " + std::to_string(sample.count);
            }
            return answer;
          }) == "20 8 16");
  }
}

TEST_CASE("the page-fault probe faults once in each round") {
  CHECK(on_this_machine([](pmu::counters::Machine& machine) {
          const auto faults = [&](uint64_t rounds) {
            const auto opened = machine.open({{PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS}});
            machine.run(probes::page_faults.program(rounds), {});
            return opened.counter->read().value().value;
          };
          faults(1);  // maps the probe's own code
          return std::to_string(faults(600));
        }) == "600");
}

TEST_CASE("a rival preempts a probe that runs for long enough") {
  CHECK(on_this_machine([](pmu::counters::Machine& machine) {
          while (machine.disturbances(false).preemptions == 0) {
            machine.run(probes::taken.program(50'000'000), {.rival = true});
          }
          return "preempted";
        }) == "preempted");
}

TEST_CASE("an overflow stops a traced probe, which can then be stepped") {
  const events::Encoding rounds = round_counter(probes::taken);
  const std::string outcome = on_this_machine([&](pmu::counters::Machine& machine) {
    const auto tracee = machine.spawn(probes::taken.program(50));
    const auto opened = tracee->open({rounds, 30});
    std::string answer = std::to_string(tracee->run_to_interrupt() ? tracee->rounds_left() : 0);
    for (int step = 0; step < 6; ++step) tracee->step();
    answer += " " + std::to_string(tracee->rounds_left());
    return answer + " " + std::to_string(tracee->run_to_interrupt() ? 0 : opened.counter->read().value().value);
  });
  CHECK(outcome == "21 18 50");  // the 30th round is about to start, and a round is two instructions
}

TEST_CASE("interrupts are summed for one CPU") {
  const std::string_view table =
      "           CPU0       CPU2\n"
      "  1:          5         70   IO-APIC   1-edge      i8042\n"
      "LOC:        100       2000   Local timer interrupts\n"
      "TLB:          9          9   TLB shootdowns\n"
      "ERR:          4\n";
  CHECK(pmu::counters::count_interrupts(table, 0) == 105U);
  CHECK(pmu::counters::count_interrupts(table, 2) == 2070U);
  CHECK(!pmu::counters::count_interrupts(table, 1));
  CHECK(!pmu::counters::count_interrupts("", 0));
}

}  // namespace tally::checks
