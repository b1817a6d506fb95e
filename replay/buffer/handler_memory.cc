#include "replay/buffer/handler_memory.h"

#include <cassert>

#include "core/files.h"
#include "embedded/call_handler.h"
#include "pmu/translate/architecture.h"
#include "pmu/translate/code/thread_area.h"

namespace tally::replay {
namespace {

using pmu::translate::SyscallHook;

// Before it is the handler's stack. A short run touches only the page that they share.
constexpr uint64_t state_offset = SyscallHook::memory_offset + 0x2400;
static_assert(state_offset + sizeof(buffer::State) + HandlerMemory::capacity <=
              SyscallHook::memory_offset + SyscallHook::memory_size);

}  // namespace

bool is_buffering_allowed() {
  static const bool is_allowed = environment_value("TALLY_SYSCALL_BUFFER") != "off";
  return is_allowed;
}

// The program cannot unmap that memory, so a write fails only if the process has gone.
void install_handler(pmu::translate::GuestThread& thread, const buffer::Rules* rules) {
  const AddressRange range = SyscallHook::handler_range;
  assert(embedded::call_handler().size() + sizeof *rules <= range.size());
  thread.task().memory().write(range.begin, as_bytes(embedded::call_handler()));
  if (rules != nullptr) thread.task().memory().write_value(range.end - sizeof *rules, *rules);
}

HandlerMemory::HandlerMemory(pmu::translate::GuestThread& thread) : area_(thread.shared_area()) {}

buffer::State& HandlerMemory::state() const { return *reinterpret_cast<buffer::State*>(area_->data() + state_offset); }

void HandlerMemory::open(buffer::Mode mode, uint64_t most_calls) const {
  buffer::State& shared = state();
  shared.mode = mode;
  shared.calls = 0;
  shared.most_calls = most_calls;
  shared.attempt = {};
  shared.capacity = capacity;
  SyscallHook(area_->data()).open(area_->range().begin + state_offset);
}

uint64_t HandlerMemory::close() const { return SyscallHook(area_->data()).close(); }

}  // namespace tally::replay
