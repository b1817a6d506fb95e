#include <elf.h>

#include <algorithm>

#include "core/process/maps.h"
#include "pmu/measurement.h"
#include "replay/pin/controllers.h"

namespace tally::replay {
namespace {

// Lets threads run as they please. It pins at most the CPU profile, and may list what the program reads.
class UnscheduledController final : public Controller {
 public:
  UnscheduledController(const Pins& pins, std::vector<std::string>* unpinned_inputs)
      : cpu_(pins.cpu_profile), unpinned_inputs_(unpinned_inputs) {}

  void prepare(SupervisorOptions& options, process::Command& /*command*/) override {
    options.codegen.traps_varying = true;
    options.all_syscalls = unpinned_inputs_ != nullptr;
  }

  int control(Supervisor& supervisor) override {
    while (const std::optional<ThreadEvent> event = supervisor.wait()) {
      if (event->thread != nullptr) handle(*event, event->thread->task());
      supervisor.carry_on(*event);
    }
    if (unpinned_inputs_ != nullptr) *unpinned_inputs_ = inputs_.list();
    return supervisor.exit_status();
  }

  void describe(pmu::Measurement& measurement) override {
    if (!cpu_.is_native()) measurement.conditions["cpu_profile"] = cpu_.name();
  }

 private:
  void handle(const ThreadEvent& event, process::Task& task) {
    if (event.kind == ThreadEvent::varying) {
      const Varying kind = identify_varying(event.instruction);
      const auto is_here = [&](const AddressRange& code) { return code.contains(task.registers().pc()); };
      if (std::ranges::none_of(system_code_[task.pid()], is_here)) inputs_.instruction(kind);
      perform_varying(event.instruction, cpu_, real_value(kind), task.change_registers());
    } else if (event.kind == ThreadEvent::syscall_exit) {
      inputs_.call_finished(task, Call::of(task.registers()), static_cast<int64_t>(task.registers().result()));
    } else if (event.kind == ThreadEvent::spawned) {
      system_code_[event.child->task().pid()] = system_code_[task.pid()];
    } else if (event.kind == ThreadEvent::exec) {
      on_exec(task);
    }
  }

  void on_exec(process::Task& task) {
    if (!has_fixed_layout(task.pid())) inputs_.add("the address layout");
    StartupTable table(task);
    std::vector<AddressRange>& code = system_code_[task.pid()] = {};
    for (const process::MapEntry& entry : process::read_maps(task.tid())) {
      const bool is_loader = table.auxiliary(AT_BASE) != 0U && entry.range.contains(task.registers().pc());
      if (is_loader || entry.path == "[vdso]") code.push_back(entry.range);
    }
    if (cpu_.is_native()) return;
    pin_processor(table, cpu_);
    table.store();
  }

  CpuProfile cpu_;
  std::vector<std::string>* unpinned_inputs_;
  Inputs inputs_{false};
  // The dynamic loader times itself to no effect on the program, and the vDSO's readings are those of the clock.
  std::map<Pid, std::vector<AddressRange>> system_code_;
};

}  // namespace

std::shared_ptr<Controller> make_pinning_controller(const Pins& pins, std::vector<std::string>* unpinned_inputs) {
  if (pins.deterministic) return make_deterministic_controller(pins, unpinned_inputs);
  return std::make_shared<UnscheduledController>(pins, unpinned_inputs);
}

}  // namespace tally::replay
