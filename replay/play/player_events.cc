#include <sched.h>

#include "core/error.h"
#include "core/process/syscall_result.h"
#include "replay/guest/startup.h"
#include "replay/play/image.h"
#include "replay/play/player.h"

namespace tally::replay {

uint64_t replay_clone_flags(bool shares_memory, bool is_thread) {
  const uint64_t sharing = shares_memory ? CLONE_VM | CLONE_FILES : 0;
  return sharing | (is_thread ? CLONE_THREAD | CLONE_SIGHAND : CLONE_PARENT | SIGCHLD);
}

// The actor may be gone afterwards.
void Player::apply(Actor& actor, const Event& event) {
  for (const FileUpdate& update : event.updates) files_.apply(update);
  actor.rests_at = actor.completed();
  actor.logged = event.instructions;
  at_entry_ = actor.in_call;
  switch (event.kind) {
    case EventKind::exec: play_exec(actor, event); break;
    case EventKind::syscall: play_call(actor, event); break;
    case EventKind::blocked: write_memory(actor, event); break;
    case EventKind::spawn: play_spawn(actor, event); break;
    case EventKind::exit: play_exit(actor, event); break;
    case EventKind::varying:
      copy_registers(event.after.value(), actor.task().change_registers());
      actor.rests_at.reset();
      break;
    case EventKind::fault: actor.faulted = true; break;
    case EventKind::handler: play_handler(actor, event); break;
    case EventKind::death: play_death(actor, event); break;
    case EventKind::killed:
      if (actor.instructions != event.instructions) leave_call(actor);
      break;
    case EventKind::preempted: break;
  }
  events_heard_ = std::max(events_heard_, ++cast_.next_event);
}

void Player::write_memory(Actor& actor, const Event& event) {
  for (const MemoryWrite& write : event.writes) {
    actor.task().memory().write(write.address, as_bytes(write.bytes));
    for (const Watch& watch : traps_->watches) {
      if (actor.space != traps_->space || !watch.range.overlaps({write.address, write.address + write.bytes.size()})) {
        continue;
      }
      pending_ = Halt{Halt::watchpoint, actor.number, {cast_.next_event, actor.rests_at.value_or(0)}, watch};
    }
  }
}

void Player::play_exec(Actor& actor, const Event& event) {
  const uint64_t path = options_.hashes_paths ? Machine::path_hash(*actor.thread) : 0;
  return_to_calls(actor.pid);
  const Call call = stand_in_exec(actor.task().memory());
  call.store(actor.task().change_registers());
  if (resume(actor).kind != MachineEvent::exec) {
    check_rebuilt(static_cast<int64_t>(actor.task().registers().result()), call);
  }
  roster_->bury();
  begin_program(actor, event);
  Machine::path_hash(*actor.thread) = path;
  forget([&](const Actor& other) { return other.pid == actor.pid && &other != &actor; });
}

void Player::begin_program(Actor& actor, const Event& event) {
  actor.pid = event.pid;
  actor.tid = event.tid;
  actor.space = cast_.next_event;
  actor.clear_tid = {};
  actor.in_call = false;
  actor.watches.clear();
  actor.rests_at.reset();
  cast_.stages[actor.space] = {
      event.file, StartupTable(actor.task()).auxiliary_bytes(), {static_cast<uint64_t>(event.result)}};
}

void Player::play_spawn(Actor& parent, const Event& event) {
  const auto number = static_cast<uint32_t>(event.result);
  if (cast_.actors.contains(number)) recording_.fail_invalid("a thread is born twice");
  const SpawnWords words = spawn_words(Call::of(parent.task().registers()), parent.task().memory());
  const process::Registers& start = event.after.value();
  const uint64_t flags = replay_clone_flags(event.shares_memory, event.pid == parent.pid) | CLONE_SETTLS;
  GuestThread* const thread = &spawn(parent, {SYS_clone, {flags, start.sp().value, 0, 0, start.raw.fs_base}});

  const Actor& child = cast_.actors[number] = {.number = number,
                                               .pid = event.pid,
                                               .tid = event.tid,
                                               .space = event.shares_memory ? parent.space : cast_.next_event,
                                               .clear_tid = words.cleared_tid,
                                               .thread = thread};
  cast_.stages.try_emplace(child.space, cast_.stages.at(parent.space));
  copy_registers(start, child.task().change_registers());
  Machine::path_hash(*thread) = 0;
  if (words.parent_tid) parent.task().memory().write_value(words.parent_tid, event.tid);
  if (words.child_tid) child.task().memory().write_value(words.child_tid, event.tid);
}

// The parent is left before its call, whose return is an event of its own.
GuestThread& Player::spawn(Actor& parent, const Call& call) {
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

void Player::play_exit(Actor& actor, const Event& event) {
  const Call call = Call::of(actor.task().registers());
  if (!call.exits()) recording_.fail_invalid("a thread exits by another call");
  write_memory(actor, event);
  if (actor.clear_tid) actor.task().memory().write_value(actor.clear_tid, Tid{});
  const bool whole_process = call.number == SYS_exit_group;
  if (whole_process) {
    return_to_calls(actor.pid);
    roster_->doom(actor.task().pid());
  }
  const size_t real_number = actor.thread->number();
  machine_->resume(*actor.thread);
  while (roster_->next(real_number)) continue;
  forget([pid = actor.pid, number = actor.number, whole_process](const Actor& other) {
    return whole_process ? other.pid == pid : other.number == number;
  });
}

// The kernel is not asked to deliver anything: the frame that it built is in the recording.
void Player::play_handler(Actor& actor, const Event& event) {
  if (actor.instructions != event.instructions) leave_call(actor);
  skip_call(actor);
  show_signal(actor, event);
  write_memory(actor, event);
  copy_registers(event.after.value(), actor.task().change_registers());
  reset_vector_state(actor.task().tid());
  machine_->enter_handler(*actor.thread);
  actor.rests_at.reset();
}

void Player::play_death(Actor& actor, const Event& event) {
  if (event.result != SIGKILL) show_signal(actor, event);
  return_to_calls(actor.pid);
  kill(*actor.thread);
  forget([pid = actor.pid](const Actor& other) { return other.pid == pid; });
}

void Player::show_signal(Actor& actor, const Event& event) {
  siginfo_t info{};
  info.si_signo = static_cast<int>(event.result);
  if (!std::exchange(actor.faulted, false)) machine_->show_signal(*actor.thread, info);
}

void Player::kill(GuestThread& thread) {
  const Pid pid = thread.task().pid();
  ::kill(raw(pid), SIGKILL);
  roster_->doom(pid);
  roster_->bury();
}

void Player::forget(const std::function<bool(const Actor&)>& is_dead) {
  std::erase_if(cast_.actors, [&](const auto& entry) { return is_dead(entry.second); });
  std::set<uint64_t> in_use;
  for (const auto& [number, actor] : cast_.actors) in_use.insert(actor.space);
  std::erase_if(cast_.stages, [&](const auto& entry) { return !in_use.contains(entry.first); });
}

}  // namespace tally::replay
