#include "replay/debug/journey.h"

#include "core/process/maps.h"
#include "replay/debug/loader_state.h"

namespace tally::replay {
namespace {

LoaderState loader_of(Debugger& debugger) {
  return {debugger.current_thread().task().memory(), debugger.space().auxiliary_vector};
}

}  // namespace

DebugStop Journey::go_on(std::optional<uint32_t> stepper) {
  // While gdb steps a thread over a breakpoint, it accepts a stop of no other. A signal that it passes on in silence
  // makes it put that step off, and continue all threads.
  if (stepper && !std::exchange(has_deflected_step_, true)) return {DebugStop::signal, *stepper, SIGURG};
  has_deflected_step_ = false;
  const std::vector<LoadedObject> known = loader_of(debugger_).objects();
  debugger_.go_to(destination_);
  if (!std::exchange(has_shown_loader_, true) && loader_of(debugger_).objects() != known && !stop_in_loader())
    debugger_.go_to(destination_);
  return debugger_.last_stop();
}

// gdb reads the list of libraries only at its breakpoints in the loader, so it is shown the last hit of those.
bool Journey::stop_in_loader() {
  const std::vector<process::MapEntry> maps = process::read_maps(debugger_.current_thread().task().tid());
  const process::MapEntry* const loader = process::entry_at(maps, loader_of(debugger_).loader_base());
  StopRequests in_loader;
  for (const auto& [address, conditions] : debugger_.requests.breakpoints) {
    const process::MapEntry* const mapping = process::entry_at(maps, address);
    if (loader != nullptr && mapping != nullptr && mapping->path == loader->path) in_loader.breakpoints[address] = {};
  }
  if (!in_loader.empty()) debugger_.go_back(in_loader);
  return debugger_.last_stop().kind == DebugStop::breakpoint;
}

}  // namespace tally::replay
