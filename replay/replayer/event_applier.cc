#include "replay/replayer/event_applier.h"

#include <sched.h>

#include <algorithm>

#include "core/process/syscall_result.h"
#include "replay/guest/mappings.h"
#include "replay/guest/startup.h"
#include "replay/replayer/mapping_calls.h"
#include "replay/x86_64/vector_state.h"

namespace tally::replay {
namespace {

// A recording can hold more than the kernel wrote, up into memory that cannot be written. A write that was needed
// and has failed shows as a divergence.
void write_memory(const ReplayThread& replayed, const RecordedEvent& event) {
  for (const MemoryWrite& write : event.writes) replayed.task().memory().write(write.address, as_bytes(write.bytes));
}

void show_signal(ReplayThread& replayed, const RecordedEvent& event) {
  siginfo_t info{};
  info.si_signo = static_cast<int>(event.result);
  if (!std::exchange(replayed.faulted, false)) replayed.thread->supervisor().show_signal(*replayed.thread, info);
}

// Nothing if the call names another process, whose recorded id may now be a stranger's.
std::optional<Call> aimed_at_caller(Call call, Pid caller) {
  const std::optional<size_t> id = call.row().find(Role::id);
  if (id && call.integer(*id) != 0 && call.integer(*id) != raw(caller)) return std::nullopt;
  if (id) call.arguments[*id] = 0;
  return call;
}

}  // namespace

void EventApplier::apply(ReplayThread& replayed, const RecordedEvent& event) {
  apply_updates(event);
  replayed.rests_at = replayed.completed();
  replayed.logged = event.instructions;
  replayed.at_entry = replayed.in_call;
  switch (event.kind) {
    case EventKind::exec: apply_exec(replayed, event); break;
    case EventKind::syscall: apply_call(replayed, event); break;
    case EventKind::blocked: write_memory(replayed, event); break;
    case EventKind::spawn: apply_spawn(replayed, event); break;
    case EventKind::exit: apply_exit(replayed, event); break;
    case EventKind::varying:
      copy_registers(event.after.value(), replayed.task().change_registers());
      replayed.rests_at.reset();
      break;
    case EventKind::fault: replayed.faulted = true; break;
    case EventKind::handler: apply_handler(replayed, event); break;
    case EventKind::death: apply_death(replayed, event); break;
    case EventKind::killed:
      write_memory(replayed, event);
      if (replayed.instructions != event.instructions) control_.leave_call(replayed);
      break;
    case EventKind::preempted: break;
  }
  write_foreign_memory(event);
  state_.next_call = event.is_buffered ? state_.next_call + 1 : 0;
  if (!event.is_buffered) ++state_.next_event;
}

void EventApplier::apply_updates(const RecordedEvent& event) {
  for (const FileUpdate& update : event.updates) files_.apply(update);
  if (event.updates.empty() || files_.describe(event.updates.front().file).shared) return;
  // The engine takes the code in a file that is only mapped privately to be fixed.
  const std::string& path = files_.path_of(event.updates.front().file);
  std::set<uint64_t> spaces;
  for (const auto& [number, replayed] : state_.threads) {
    if (!spaces.insert(replayed.space).second) continue;
    for (const process::MapEntry& entry : program_mappings(*replayed.thread)) {
      if (entry.executable && entry.path == path)
        replayed.thread->supervisor().code_written(*replayed.thread, entry.range);
    }
  }
}

void EventApplier::write_foreign_memory(const RecordedEvent& event) {
  for (const auto& [tid, write] : event.foreign_writes) {
    // A main thread that has ended still lends its id to the process.
    const auto owner = std::ranges::find_if(state_.threads, [id = tid](const auto& entry) {
      return entry.second.tid == id || main_thread(entry.second.pid) == id;
    });
    if (owner == state_.threads.end()) continue;
    GuestThread& thread = *owner->second.thread;
    thread.task().memory().write(write.address, as_bytes(write.bytes));
    thread.supervisor().code_written(thread, {write.address, write.address + write.bytes.size()});
  }
}

void EventApplier::apply_call(ReplayThread& replayed, const RecordedEvent& event) {
  process::Registers registers = replayed.task().registers();
  const Call call = event.denied ? Call{denied_call} : Call::of(registers);
  if (call.traits().replaying == Replaying::sigreturn) {
    control_.resume(replayed);
    replayed.in_call = false;
    // The frame has the recorded mask, which would hold up the signals of watchpoints.
    return replayed.task().set_blocked_signals(0);
  }
  // The next event says whether it fails or starts again.
  if (process::awaits_restart(event.result)) return write_memory(replayed, event);

  repeat_call(replayed, call, event);
  if (!process::is_failure(event.result)) {
    if (const auto word = call.find(Role::cleared_tid)) replayed.clear_tid = {*word};
    if (const auto base = call.find(Role::segment_base)) set_segment_base(registers, call[0], *base);
  }
  control_.skip_call(replayed);
  write_memory(replayed, event);
  registers.set_result(event.result);
  hide_saved_flags(registers);
  copy_registers(registers, replayed.task().change_registers());
}

void EventApplier::repeat_call(ReplayThread& replayed, const Call& call, const RecordedEvent& event) {
  MappingCalls mappings(control_, files_, replayed, state_.spaces.at(replayed.space));
  if (process::is_failure(event.result)) return mappings.repeat_partly(call, event);
  const Address result{static_cast<uint64_t>(event.result)};
  switch (call.traits().replaying) {
    case Replaying::mmap: return mappings.repeat_mmap(call, event);
    case Replaying::mremap: return mappings.repeat_mremap(call, result);
    case Replaying::brk: return mappings.repeat_brk(result);
    case Replaying::shmat: return mappings.repeat_shmat(event);
    case Replaying::shmdt: return mappings.repeat_shmdt(call.pointer(0));
    case Replaying::executed:
      if (const std::optional<Call> own = aimed_at_caller(call, replayed.pid)) mappings.repeat(*own);
      return;
    default: return;
  }
}

void EventApplier::apply_exec(ReplayThread& replayed, const RecordedEvent& event) {
  const uint64_t path = Supervisor::path_hash(*replayed.thread);
  prepare_end(replayed.pid);
  control_.exec_stub(replayed);
  begin_program(replayed, event);
  Supervisor::path_hash(*replayed.thread) = path;
  state_.forget([&](const ReplayThread& other) { return other.pid == replayed.pid && &other != &replayed; });
}

void EventApplier::begin_program(ReplayThread& replayed, const RecordedEvent& event) {
  replayed.pid = event.pid;
  replayed.tid = event.tid;
  replayed.space = state_.next_event;
  replayed.clear_tid = {};
  replayed.in_call = false;
  replayed.watches.clear();
  replayed.rests_at.reset();
  state_.spaces[replayed.space] = {
      event.file, StartupTable(replayed.task()).auxiliary_bytes(), {static_cast<uint64_t>(event.result)}};
}

void EventApplier::apply_spawn(ReplayThread& parent, const RecordedEvent& event) {
  const auto number = static_cast<uint32_t>(event.result);
  if (state_.threads.contains(number)) recording_.fail_invalid("a thread is born twice");
  const SpawnWords words = spawn_words(Call::of(parent.task().registers()), parent.task().memory());
  const process::Registers& start = event.after.value();
  const uint64_t flags = replay_clone_flags(event.shares_memory, event.pid == parent.pid) | CLONE_SETTLS;
  GuestThread* const thread =
      &control_.spawn(parent, {SYS_clone, {flags, start.sp().value, 0, 0, thread_pointer(start)}});

  const ReplayThread& child = state_.threads[number] = {.number = number,
                                                        .pid = event.pid,
                                                        .tid = event.tid,
                                                        .space = event.shares_memory ? parent.space : state_.next_event,
                                                        .clear_tid = words.cleared_tid,
                                                        .thread = thread};
  state_.spaces.try_emplace(child.space, state_.spaces.at(parent.space));
  copy_registers(start, child.task().change_registers());
  Supervisor::path_hash(*thread) = 0;
  // Format 1 has no writes for these.
  if (words.parent_tid) parent.task().memory().write_value(words.parent_tid, event.tid);
  if (words.child_tid) child.task().memory().write_value(words.child_tid, event.tid);
  write_memory(parent, event);
}

void EventApplier::apply_exit(ReplayThread& replayed, const RecordedEvent& event) {
  if (event.denied) Call{SYS_exit}.store(replayed.task().change_registers());
  const Call call = Call::of(replayed.task().registers());
  if (!call.does(Action::exits)) recording_.fail_invalid("a thread exits by another call");
  write_memory(replayed, event);
  const bool whole_process = call.number == SYS_exit_group;
  whole_process ? prepare_end(replayed.pid) : clear_tid(replayed);
  control_.exit(replayed, whole_process);
  state_.forget([pid = replayed.pid, number = replayed.number, whole_process](const ReplayThread& other) {
    return whole_process ? other.pid == pid : other.number == number;
  });
}

// The kernel is not asked to deliver anything: the frame that it built is in the recording.
void EventApplier::apply_handler(ReplayThread& replayed, const RecordedEvent& event) {
  if (replayed.instructions != event.instructions) control_.leave_call(replayed);
  control_.skip_call(replayed);
  show_signal(replayed, event);
  write_memory(replayed, event);
  copy_registers(event.after.value(), replayed.task().change_registers());
  reset_vector_state(replayed.task().tid());
  replayed.thread->supervisor().enter_handler(*replayed.thread);
  replayed.rests_at.reset();
}

void EventApplier::apply_death(ReplayThread& replayed, const RecordedEvent& event) {
  if (event.result != SIGKILL) show_signal(replayed, event);
  prepare_end(replayed.pid);
  control_.kill(*replayed.thread);
  state_.forget([pid = replayed.pid](const ReplayThread& other) { return other.pid == pid; });
}

// For a process whose threads are about to end. A call in which one of them died has counted, and has no next event.
void EventApplier::prepare_end(Pid pid) {
  for (auto& [number, replayed] : state_.threads) {
    if (replayed.pid != pid) continue;
    if (!replayed.in_call && replayed.instructions + 1 == replayed.logged) control_.enter_call(replayed);
    clear_tid(replayed);
  }
}

// The kernel spares itself this for the last user of an address space.
void EventApplier::clear_tid(const ReplayThread& replayed) {
  const auto is_other_user = [&](const auto& entry) {
    return entry.second.space == replayed.space && entry.first != replayed.number;
  };
  if (replayed.clear_tid && std::ranges::any_of(state_.threads, is_other_user)) {
    replayed.task().memory().write_value(replayed.clear_tid, Tid{});
  }
}

}  // namespace tally::replay
