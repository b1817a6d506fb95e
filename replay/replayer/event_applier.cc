#include <sched.h>

#include "core/error.h"
#include "core/process/syscall_result.h"
#include "replay/guest/startup.h"
#include "replay/replayer/image.h"
#include "replay/replayer/replayer.h"
#include "replay/x86_64/vector_state.h"

namespace tally::replay {

uint64_t replay_clone_flags(bool shares_memory, bool is_thread) {
  const uint64_t sharing = shares_memory ? CLONE_VM | CLONE_FILES : 0;
  return sharing | (is_thread ? CLONE_THREAD | CLONE_SIGHAND : CLONE_PARENT | SIGCHLD);
}

// The actor may be gone afterwards.
void Replayer::apply(ReplayThread& replayed, const RecordedEvent& event) {
  for (const FileUpdate& update : event.updates) files_.apply(update);
  replayed.rests_at = replayed.completed();
  replayed.logged = event.instructions;
  at_entry_ = replayed.in_call;
  switch (event.kind) {
    case EventKind::exec: replay_exec(replayed, event); break;
    case EventKind::syscall: replay_call(replayed, event); break;
    case EventKind::blocked: write_memory(replayed, event); break;
    case EventKind::spawn: replay_spawn(replayed, event); break;
    case EventKind::exit: replay_exit(replayed, event); break;
    case EventKind::varying:
      copy_registers(event.after.value(), replayed.task().change_registers());
      replayed.rests_at.reset();
      break;
    case EventKind::fault: replayed.faulted = true; break;
    case EventKind::handler: replay_handler(replayed, event); break;
    case EventKind::death: replay_death(replayed, event); break;
    case EventKind::killed:
      if (replayed.instructions != event.instructions) leave_call(replayed);
      break;
    case EventKind::preempted: break;
  }
  events_output_ = std::max(events_output_, ++state_.next_event);
}

void Replayer::write_memory(ReplayThread& replayed, const RecordedEvent& event) {
  for (const MemoryWrite& write : event.writes) {
    replayed.task().memory().write(write.address, as_bytes(write.bytes));
    for (const Watch& watch : traps_->watches) {
      if (replayed.space != traps_->space ||
          !watch.range.overlaps({write.address, write.address + write.bytes.size()})) {
        continue;
      }
      pending_ = ReplayStop{
          ReplayStop::watchpoint, replayed.number, {state_.next_event, replayed.rests_at.value_or(0)}, watch};
    }
  }
}

void Replayer::replay_exec(ReplayThread& replayed, const RecordedEvent& event) {
  const uint64_t path = options_.hashes_paths ? Supervisor::path_hash(*replayed.thread) : 0;
  return_to_calls(replayed.pid);
  const Call call = stub_exec(replayed.task().memory());
  call.store(replayed.task().change_registers());
  if (resume(replayed).kind != ThreadEvent::exec) {
    check_rebuilt(static_cast<int64_t>(replayed.task().registers().result()), call);
  }
  events_->reap();
  begin_program(replayed, event);
  Supervisor::path_hash(*replayed.thread) = path;
  forget([&](const ReplayThread& other) { return other.pid == replayed.pid && &other != &replayed; });
}

void Replayer::begin_program(ReplayThread& replayed, const RecordedEvent& event) {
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

void Replayer::replay_spawn(ReplayThread& parent, const RecordedEvent& event) {
  const auto number = static_cast<uint32_t>(event.result);
  if (state_.threads.contains(number)) recording_.fail_invalid("a thread is born twice");
  const SpawnWords words = spawn_words(Call::of(parent.task().registers()), parent.task().memory());
  const process::Registers& start = event.after.value();
  const uint64_t flags = replay_clone_flags(event.shares_memory, event.pid == parent.pid) | CLONE_SETTLS;
  GuestThread* const thread = &spawn(parent, {SYS_clone, {flags, start.sp().value, 0, 0, thread_pointer(start)}});

  const ReplayThread& child = state_.threads[number] = {.number = number,
                                                        .pid = event.pid,
                                                        .tid = event.tid,
                                                        .space = event.shares_memory ? parent.space : state_.next_event,
                                                        .clear_tid = words.cleared_tid,
                                                        .thread = thread};
  state_.spaces.try_emplace(child.space, state_.spaces.at(parent.space));
  copy_registers(start, child.task().change_registers());
  Supervisor::path_hash(*thread) = 0;
  if (words.parent_tid) parent.task().memory().write_value(words.parent_tid, event.tid);
  if (words.child_tid) child.task().memory().write_value(words.child_tid, event.tid);
}

// The parent is left before its call, whose return is an event of its own.
GuestThread& Replayer::spawn(ReplayThread& parent, const Call& call) {
  const process::Registers entry = parent.task().registers();
  for (;;) {
    call.store(parent.task().change_registers());
    GuestThread* const child = resume(parent).child;
    if (child != nullptr) resume(parent);
    const uint64_t result = parent.task().registers().result();
    parent.task().change_registers() = entry;
    leave_call(parent);
    if (child != nullptr) return *child;
    // Any signal makes the kernel give up, even one that is then discarded.
    if (!process::awaits_restart(result)) check_rebuilt(static_cast<int64_t>(result), call);
    enter_call(parent);
  }
}

void Replayer::replay_exit(ReplayThread& replayed, const RecordedEvent& event) {
  const Call call = Call::of(replayed.task().registers());
  if (!call.exits()) recording_.fail_invalid("a thread exits by another call");
  write_memory(replayed, event);
  if (replayed.clear_tid) replayed.task().memory().write_value(replayed.clear_tid, Tid{});
  const bool whole_process = call.number == SYS_exit_group;
  if (whole_process) {
    return_to_calls(replayed.pid);
    events_->expect_exit(replayed.task().pid());
  }
  const size_t real_number = replayed.thread->number();
  supervisor_->resume(*replayed.thread);
  while (events_->next(real_number)) continue;
  forget([pid = replayed.pid, number = replayed.number, whole_process](const ReplayThread& other) {
    return whole_process ? other.pid == pid : other.number == number;
  });
}

// The kernel is not asked to deliver anything: the frame that it built is in the recording.
void Replayer::replay_handler(ReplayThread& replayed, const RecordedEvent& event) {
  if (replayed.instructions != event.instructions) leave_call(replayed);
  skip_call(replayed);
  show_signal(replayed, event);
  write_memory(replayed, event);
  copy_registers(event.after.value(), replayed.task().change_registers());
  reset_vector_state(replayed.task().tid());
  supervisor_->enter_handler(*replayed.thread);
  replayed.rests_at.reset();
}

void Replayer::replay_death(ReplayThread& replayed, const RecordedEvent& event) {
  if (event.result != SIGKILL) show_signal(replayed, event);
  return_to_calls(replayed.pid);
  kill(*replayed.thread);
  forget([pid = replayed.pid](const ReplayThread& other) { return other.pid == pid; });
}

void Replayer::show_signal(ReplayThread& replayed, const RecordedEvent& event) {
  siginfo_t info{};
  info.si_signo = static_cast<int>(event.result);
  if (!std::exchange(replayed.faulted, false)) supervisor_->show_signal(*replayed.thread, info);
}

void Replayer::kill(GuestThread& thread) {
  const Pid pid = thread.task().pid();
  ::kill(raw(pid), SIGKILL);
  events_->expect_exit(pid);
  events_->reap();
}

void Replayer::forget(const std::function<bool(const ReplayThread&)>& is_dead) {
  std::erase_if(state_.threads, [&](const auto& entry) { return is_dead(entry.second); });
  std::set<uint64_t> in_use;
  for (const auto& [number, replayed] : state_.threads) in_use.insert(replayed.space);
  std::erase_if(state_.spaces, [&](const auto& entry) { return !in_use.contains(entry.first); });
}

}  // namespace tally::replay
