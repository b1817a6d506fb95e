#pragma once

#include "replay/debug/debugger.h"

namespace tally::replay {

// Takes gdb to the destination of a monitor command, in a way that leaves its picture of the program right. That can
// take several resumptions, between which gdb goes on by itself.
class Journey {
 public:
  Journey(Debugger& debugger, const Place& destination) : debugger_(debugger), destination_(destination) {}

  // Does the next part, for a resumption that steps `stepper` or, with none, continues. Returns the stop to report.
  DebugStop go_on(std::optional<uint32_t> stepper);

 private:
  bool stop_in_loader();

  Debugger& debugger_;
  Place destination_;
  bool has_deflected_step_ = false;
  bool has_shown_loader_ = false;
};

}  // namespace tally::replay
