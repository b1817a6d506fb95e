#include "cli/command.h"
#include "cli/output/stat_output.h"
#include "core/error.h"
#include "core/host/cpu.h"
#include "core/log.h"
#include "pmu/virtual_pmu.h"
#include "replay/profile_cpuid.h"

namespace tally::cli {
namespace {

// Every release of rr and of PAPI knows the CPUs of these profiles.
std::string best_known_profile() {
  const int level = host::read_cpu().x86_level;
  return level >= 3 ? "x86-64-v3" : level == 2 ? "x86-64-v2" : "native";
}

class RunCommand final : public Command {
 public:
  Description describe() const override {
    return {.name = "run",
            .summary = "Run a program on a virtual PMU",
            .details =
                "Runs a command with perf_event_open answered by the translate engine, so that perf, PAPI and rr "
                "work on a machine that has no counters. The counts are exact, of user mode only, and need no "
                "privileges. Notes on what the PMU could not give go to standard error.\n\n"
                "The exit status is the program's own (128+N for a signal), 125 for an error of Tally's, 126 if "
                "the program cannot be executed, and 127 if it is not found.",
            .examples = {"tally run -- perf stat -e instructions:u,branches:u ls", "tally run -- rr record ./server",
                         "tally run --simulate xen-zero-counter -- pmucheck"},
            .error_status = status_error_beside_program};
  }

  void declare(Options& options) override {
    options.text("--simulate", "NAME", simulation_,
                 "Give the PMU the faults of a machine of 'pmucheck --list-simulations'");
    options.choice("--cpu-profile", "NAME", profile_, {"native", "x86-64-v2", "x86-64-v3"},
                   "The processor that the program is told of (default: x86-64-v3 for rr and PAPI, else native)");
    options.flag("--modelled-events", modelled_, "Answer cycles, cache events and branch misses from the models");
    options.text("--model", "CACHES", model_, "Likewise, with these caches, as in l1d=48K/12,ll=2M/16,line=64");
    options.choice("--orphans", "WHAT", orphans_, {"wait", "kill"},
                   "What to do about children that outlive the command (default: wait)");
    options.flag("--no-cache", no_cache_, "Neither read nor write the translation cache");
    options.program(command_.arguments, "The program to run");
  }

  int run() override {
    pmu::VirtualPmuSettings settings{.use_cache = !no_cache_};
    if (modelled_ || !model_.empty()) settings.model = model_;
    if (!simulation_.empty()) {
      settings.scenario = &pmu::sim::find_scenario(simulation_);
      if (const std::string why = pmu::why_not_carried(*settings.scenario); !why.empty()) {
        throw Error(fmt::format("the virtual PMU cannot simulate {}: {}", settings.scenario->name, why),
                    fmt::format("'pmucheck --simulate {}' shows that machine", settings.scenario->name));
      }
    }
    if (command_.arguments.empty()) throw Error("there is no command to run", "put one after --");
    process::find_program(command_.arguments.front());
    command_.orphans = orphans_ == "kill" ? process::Orphans::kill : process::Orphans::wait;
    const std::string client = profile_.empty() && simulation_.empty() ? pmu::client_that_goes_by_cpu(command_) : "";
    if (profile_.empty()) profile_ = client.empty() ? "native" : best_known_profile();
    settings.cpu_profile = replay::cpuid_of_profile(profile_);

    pmu::Measurement result = pmu::run_on_virtual_pmu(command_, settings);
    if (!client.empty() && settings.cpu_profile) {
      result.notes.push_back(
          fmt::format("{} knows only some CPUs, so the program was given --cpu-profile {}", client, profile_));
    }
    explain("the program stopped {} times", result.statistics.at("stops"));
    print_beside_program(format_notes(result.notes, Palette::for_descriptor(STDERR_FILENO)));
    return result.exit_status;
  }

 private:
  process::Command command_;
  std::string simulation_;
  std::string profile_;
  std::string orphans_ = "wait";
  std::string model_;
  bool modelled_ = false;
  bool no_cache_ = false;
};

}  // namespace

std::unique_ptr<Command> run_command() { return std::make_unique<RunCommand>(); }

}  // namespace tally::cli
