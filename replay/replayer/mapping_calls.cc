#include <asm/prctl.h>
#include <sys/mman.h>

#include <algorithm>

#include "core/files.h"
#include "core/mapping.h"
#include "core/process/syscall_result.h"
#include "core/trace/container.h"
#include "replay/replayer/image.h"
#include "replay/replayer/replayer.h"
#include "replay/syscalls/syscalls.h"

namespace tally::replay {
namespace {

Address page_end(Address address) { return {align_up(address.value, page_size())}; }

}  // namespace

void Replayer::replay_call(ReplayThread& replayed, const RecordedEvent& event) {
  process::Registers registers = replayed.task().registers();
  const Call call = Call::of(registers);
  if (call.number == SYS_rt_sigreturn) return redo_sigreturn(replayed);
  // The next event says whether it fails or starts again.
  if (process::awaits_restart(event.result)) return write_memory(replayed, event);

  if (!process::is_failure(event.result)) {
    repeat_output(replayed, call, event);
    redo_call(replayed, call, event);
    if (call.number == SYS_arch_prctl && call[0] == ARCH_SET_FS) set_thread_pointer(registers, call[1]);
  }
  skip_call(replayed);
  write_memory(replayed, event);
  registers.set_result(event.result);
  hide_saved_flags(registers);
  copy_registers(registers, replayed.task().change_registers());
}

void Replayer::redo_call(ReplayThread& replayed, const Call& call, const RecordedEvent& event) {
  const Address result{static_cast<uint64_t>(event.result)};
  if (call.number == SYS_mmap) return redo_mmap(replayed, call, event);
  if (call.number == SYS_mremap) return redo_mremap(replayed, call, result);
  if (call.number == SYS_brk) return redo_brk(replayed, result);
  if (call.number == SYS_set_tid_address) replayed.clear_tid = call.pointer(0);
  if (call.number == SYS_madvise && (call.integer(2) == MADV_DONTFORK || call.integer(2) == MADV_WIPEONFORK)) {
    state_.spaces.at(replayed.space).survives_fork = false;
  }
  if (changes_process(call)) make_call(replayed, call);
}

void Replayer::redo_mmap(ReplayThread& replayed, Call call, const RecordedEvent& event) {
  const bool anonymous = event.file == FileId::none;
  const bool shared = (call[3] & MAP_TYPE) != MAP_PRIVATE && (anonymous || files_.describe(event.file).shared);
  ReplayAddressSpace& space = state_.spaces.at(replayed.space);
  if (!anonymous && space.open_file != event.file) {
    if (space.open_file != FileId::none) make_call(replayed, {SYS_close, {space.descriptor}});
    space.descriptor = make_call(replayed, open_call(replayed.task().memory(), event.file, files_));
    space.open_file = event.file;
  }
  call.arguments[0] = event.result;
  call.arguments[3] = (call[3] & (MAP_GROWSDOWN | MAP_NORESERVE | MAP_STACK)) | MAP_FIXED |
                      (shared ? MAP_SHARED : MAP_PRIVATE) | (anonymous ? MAP_ANONYMOUS : 0);
  call.arguments[4] = anonymous ? ~uint64_t{0} : space.descriptor;
  make_call(replayed, call);
}

void Replayer::redo_mremap(ReplayThread& replayed, Call call, Address result) {
  const bool moves = result != call.pointer(0);
  // A code cache can lie where the recording had none. Unmapping it makes the engine move.
  const AddressRange growth{page_end(result + call[1]), page_end(result + call[2])};
  const auto is_in_the_way = [&](const AddressRange& ours) { return ours.overlaps(growth); };
  if (!moves && growth.begin < growth.end &&
      std::ranges::any_of(Supervisor::own_memory(*replayed.thread), is_in_the_way)) {
    make_call(replayed, {SYS_munmap, {growth.begin.value, growth.size()}});
  }
  call.arguments[3] = moves ? call[3] | MREMAP_MAYMOVE | MREMAP_FIXED : 0;
  call.arguments[4] = result.value;
  make_call(replayed, call);
}

// The kernel's own heap is that of the stand-in.
void Replayer::redo_brk(ReplayThread& replayed, Address end) {
  const Address from = page_end(std::exchange(state_.spaces.at(replayed.space).heap_end, end));
  const Address to = page_end(end);
  if (to < from) make_call(replayed, {SYS_munmap, {to.value, from - to}});
  if (to <= from) return;
  make_call(replayed,
            {SYS_mmap,
             {from.value, to - from, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, ~uint64_t{0}}});
}

void Replayer::redo_sigreturn(ReplayThread& replayed) {
  resume(replayed);
  replayed.in_call = false;
  // The frame has the recorded mask, which would hold up the signals of watchpoints.
  replayed.task().set_blocked_signals(0);
}

// The bytes come from the replayed program's memory, and only their checksum is in the recording.
void Replayer::repeat_output(ReplayThread& replayed, const Call& call, const RecordedEvent& event) {
  if (event.stream == 0 || state_.next_event < events_output_) return;
  const std::string bytes = written_by(call, replayed.task().memory(), event.result);
  if (event.output_checksum != 0 && event.output_checksum != trace::checksum_of(bytes)) {
    diverge(replayed, event, "has other output than was recorded");
  }
  const int descriptor = options_.output.at(event.stream - 1);
  if (descriptor >= 0) write_all(descriptor, bytes, "the program's output");
}

// The first call takes the place of the program's own, which saves two stops.
uint64_t Replayer::make_call(ReplayThread& replayed, const Call& call) {
  if (!std::exchange(at_entry_, false)) {
    return check_rebuilt(
        supervisor_->call(*replayed.thread, call.number, {call[0], call[1], call[2], call[3], call[4], call[5]}), call);
  }
  call.store(replayed.task().change_registers());
  resume(replayed);
  return check_rebuilt(static_cast<int64_t>(replayed.task().registers().result()), call);
}

void Replayer::skip_call(ReplayThread& replayed) {
  if (std::exchange(replayed.in_call, false) && at_entry_) supervisor_->skip_syscall(*replayed.thread, 0);
}

}  // namespace tally::replay
