#include "replay/log/event.h"

#include <sys/syscall.h>

#include <cstring>

#include "core/process/names.h"
#include "core/process/syscall_result.h"
#include "core/trace/container.h"
#include "replay/syscalls/call.h"
#include "replay/x86_64/varying.h"

namespace tally::replay {

RecordedEvent buffered_call(const RecordedEvent& next, size_t index) {
  const CallRecord record = next.calls[index];
  RecordedEvent event{.kind = EventKind::syscall,
                      .thread = next.thread,
                      .ticks = next.ticks,
                      .instructions = next.instructions,
                      .before = Call{record.number, record.arguments}.registers(),
                      .result = record.result,
                      .stream = record.stream,
                      .is_buffered = true};
  for (const auto& [address, bytes] : next.calls.pieces(index)) {
    if (event.stream == 0) {
      event.writes.push_back({address, std::string(bytes)});
    } else {
      event.output_checksum = trace::checksum_of(bytes, event.output_checksum);
    }
  }
  return event;
}

std::string describe(const RecordedEvent& event) {
  const auto signal = [&] { return process::signal_name(static_cast<int>(event.result)); };
  if (event.cut_short) return "the recording breaks off";
  switch (event.kind) {
    case EventKind::varying: return fmt::format("instruction {}", to_string(identify_varying(as_bytes(event.detail))));
    case EventKind::preempted: return "the end of a turn";
    case EventKind::fault:
    case EventKind::handler: return "signal " + signal();
    case EventKind::killed:
    case EventKind::death: return "death by " + signal();
    default: return event.before ? "system call " + process::syscall_name(event.before->syscall_number()) : "the start";
  }
}

std::string describe_outcome(const RecordedEvent& event) {
  const auto result = static_cast<uint64_t>(event.result);
  if (event.kind == EventKind::blocked) return " waits";
  if (event.kind == EventKind::spawn) return fmt::format(" starts thread {}", event.tid);
  if (event.kind != EventKind::syscall || event.before->syscall_number() == SYS_rt_sigreturn) return {};
  if (event.denied) return " is denied by the program's own sandbox";
  if (process::awaits_restart(result)) return " is interrupted";
  if (!process::is_failure(result)) return " returns " + (result > INT32_MAX ? hex({result}) : std::to_string(result));
  return fmt::format(" fails: {}", std::strerror(static_cast<int>(-event.result)));
}

}  // namespace tally::replay
