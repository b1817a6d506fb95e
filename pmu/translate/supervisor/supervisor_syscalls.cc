// A system call that matters is made from outside the cache, and the thread stops again at its exit.
#include <asm/prctl.h>
#include <sched.h>
#include <sys/syscall.h>

#include <algorithm>

#include "core/log.h"
#include "core/process/clones.h"
#include "core/process/descriptors.h"
#include "pmu/translate/supervisor/refusal.h"
#include "pmu/translate/supervisor/supervisor.h"

namespace tally::pmu::translate {
namespace {

using process::SeccompRule;

constexpr uint64_t enable_shadow_stack = 0x5001;  // ARCH_SHSTK_ENABLE

void refuse_unsupported(process::Task& task) {
  const process::Registers& call = task.registers();
  const uint64_t first = call.syscall_argument(0);
  switch (call.syscall_number()) {
    case SYS_arch_prctl:
      if (first == ARCH_SET_GS || first == ARCH_GET_GS) throw refuse(task, "uses the gs register (through arch_prctl)");
      return;
    case SYS_ptrace: throw refuse(task, "calls ptrace, as debuggers and LeakSanitizer do");
    default: return process::refuse_untraced_thread(task);
  }
}

// The errno of a call that must not succeed, or 0. Programs do without both: a restartable sequence names addresses
// that are never run, and a shadow stack rejects our returns.
int forced_failure(const process::Registers& call) {
  if (call.syscall_number() == SYS_rseq) return ENOSYS;
  return call.syscall_number() == SYS_arch_prctl && call.syscall_argument(0) == enable_shadow_stack ? ENOTSUP : 0;
}

bool is_stale(const Unit& unit, const CodeChange& change) {
  const AddressRange code{unit.range().begin, unit.range().end + (unit.changeable() ? longest_instruction : 0)};
  return (change.range.overlaps(code) && (unit.changeable() || !change.stays_code)) ||
         change.range.overlaps(unit.arena().range());
}

bool affects(const AddressSpace& space, const CodeChange& change) {
  return std::ranges::any_of(space.own_memory(), [&](AddressRange ours) { return ours.overlaps(change.range); }) ||
         std::ranges::any_of(space.units(), [&](const auto& unit) {
           return is_stale(*unit, change) && (!unit->changeable() || unit->has_code_in(change.range));
         });
}

}  // namespace

std::vector<SeccompRule> Supervisor::syscall_rules() const {
  if (options_.all_syscalls) return {{SeccompRule::any}};
  std::vector<SeccompRule> rules = code_changing_syscalls(interest_.code);
  rules.insert(rules.begin(), {TALLY_TRAP_SYSCALL});
  for (const long number : {SYS_execve, SYS_execveat, SYS_exit, SYS_exit_group, SYS_rseq, SYS_arch_prctl, SYS_ptrace}) {
    rules.push_back({number});
  }
  process::watch_for_untraced_threads(rules);
  std::ranges::copy(file_changing_syscalls(), std::back_inserter(rules));
  for (const long number : interest_.syscalls) rules.push_back({number});
  rules.insert(rules.end(), options_.syscalls.begin(), options_.syscalls.end());
  return rules;
}

void Supervisor::on_seccomp(GuestThread& thread) {
  process::Task& task = thread.task_;
  if (!thread.inside_) throw refuse_instruction(task, thread.entered_at_, Op::undecodable);
  end_steps(thread);
  const Address pc = task.registers().pc();
  const bool missed = pc == runtime_address(tally_runtime_trapped);
  const Position position = missed ? Position{} : position_of(thread, pc);
  if (!missed && !position.trapping) return on_syscall(thread, position);

  user_regs_struct& registers = task.change_registers().raw;
  registers.orig_rax = -1;
  registers.rax = thread.area_->word(TALLY_SPILL_RAX);
  registers.rcx = thread.area_->word(TALLY_SPILL_RCX);
  registers.r11 = thread.area_->word(TALLY_SPILL_R11);
  thread.halt_ = Halt::trap;
  if (missed) return on_miss(thread);
  on_trap(thread, position);
}

void Supervisor::on_syscall(GuestThread& thread, const Position& position) {
  process::Task& task = thread.task_;
  const process::Registers call = task.registers();
  const long number = call.syscall_number();
  const bool observed = std::ranges::count(interest_.syscalls, number) != 0;
  const bool reported = options_.all_syscalls || std::ranges::any_of(options_.syscalls, [&](const SeccompRule& rule) {
                          return rule.matches(call);
                        });
  // Most changes to the memory map are of data, and need no second stop.
  if (!observed && !reported && !interest_.code && may_change_code(call) &&
      std::ranges::none_of(changes_by(call, task),
                           [&](const CodeChange& change) { return affects(*thread.space_, change); })) {
    return let_run(thread, process::Resume::run);
  }
  leave(thread, position);
  thread.halt_ = Halt::in_call;
  thread.call_ = -1;
  thread.call_reported_ = reported;
  const bool repeated = std::exchange(thread.call_to_repeat_, {}) == std::pair{task.registers().pc(), number};
  if (observed && !repeated) observer_.syscall_entered(thread, number);
  if (reported) return report(ThreadEvent::syscall_entry, thread);
  run_syscall(thread);
}

void Supervisor::run_syscall(GuestThread& thread) {
  process::Task& task = thread.task_;
  if (thread.call_ != -1) {
    task.resume(process::Resume::to_syscall);
    return;
  }
  const process::Registers call = task.registers();
  refuse_unsupported(task);
  if (const int error = forced_failure(call); error != 0) {
    skip_syscall(thread, -error);
    return thread.call_reported_ ? report(ThreadEvent::syscall_exit, thread) : enter(thread);
  }
  thread.call_ = call.syscall_number();
  // What has run is named while it is still mapped.
  if (thread.call_ == SYS_execve || thread.call_ == SYS_execveat) counts(thread);
  drain_log(thread);
  thread.call_opens_file_ = may_change_file(call);
  thread.call_changes_code_ = may_change_code(call);
  if (!thread.call_changes_code_ || !drop_changed_code(thread, call)) {
    task.resume(process::Resume::to_syscall);
  } else if (process::finish_syscall(tracer_, task)) {
    // No other thread was served meanwhile, so none has had the old code translated again.
    thread.halt_ = Halt::plain;
    on_syscall_exit(thread);
  }
}

void Supervisor::on_syscall_exit(GuestThread& thread) {
  if (std::exchange(thread.call_changes_code_, false)) tell_of_code(thread);
  if (std::exchange(thread.call_opens_file_, false)) expose_code(thread);
  if (std::exchange(thread.call_, -1) == SYS_rt_sigreturn) {
    thread.announced_.insert(thread.faulted_.extract({thread.task_.registers().pc(), thread.task_.registers().sp()}));
    drain_log(thread);
    for (Instrument* instrument : instruments_) instrument->handler_left(thread);
  }
  if (thread.call_reported_) return report(ThreadEvent::syscall_exit, thread);
  enter(thread);
}

// At the exit of a call that may have opened a file for writing.
void Supervisor::expose_code(GuestThread& opener) {
  const Tid tid = opener.task_.tid();
  const auto descriptor = static_cast<int>(opener.task_.registers().result());
  const std::optional<struct stat> file = descriptor < 0 ? std::nullopt : process::descriptor_status(tid, descriptor);
  if (!file || !S_ISREG(file->st_mode) || !process::is_open_for_writing(tid, descriptor)) return;
  const std::optional<Tid> owner = file->st_size == 0 ? process::memory_behind(tid, descriptor) : std::nullopt;
  for (const auto& [task, thread] : threads_) {
    if (!thread->space_) continue;
    Exposure& exposure = thread->space_->exposure();
    // In a namespace of its own, the opener knows itself by another id.
    const bool is_owner = owner && (thread.get() == &opener || task->tid() == *owner);
    if (!(is_owner ? exposure.open_memory() : exposure.open_file(file->st_ino))) continue;
    explain("the code of {} can now be changed unseen, so it will check itself, which is slower", thread->task_.name());
    for (const process::MapEntry& entry : process::read_maps(task->tid())) {
      if (!entry.executable || entry.shared || entry.range.overlaps(runtime_range) || !exposure.covers(entry)) continue;
      code_written(*thread, entry.range);
    }
  }
}

void Supervisor::tell_of_code(GuestThread& thread) {
  if (interest_.code) observer_.code_changed(thread);
}

void Supervisor::skip_syscall(GuestThread& thread, int64_t result) {
  process::Registers& registers = thread.task_.change_registers();
  registers.raw.orig_rax = -1;
  registers.set_result(result);
  thread.halt_ = Halt::trap;
}

void Supervisor::undo_syscall(GuestThread& thread) {
  process::Registers& registers = thread.task_.change_registers();
  const long number = registers.syscall_number();
  thread.call_to_repeat_ = {registers.pc(), number};
  const Address instruction = registers.pc() - process::syscall_instruction().size();
  registers.set_pc(instruction);
  registers.prepare_syscall(number, {});
  if (thread.halt_ == Halt::in_call) thread.halt_ = Halt::trap;
  if (thread.space_->probes().contains(instruction)) thread.announced_.emplace(instruction, registers.sp());
  take_back_instruction(thread, instruction);
}

int64_t Supervisor::call(GuestThread& thread, long number, std::initializer_list<uint64_t> arguments) {
  if (!thread.space_) return -ESRCH;
  make_callable(thread);
  process::Registers call;
  call.prepare_syscall(number, {arguments.begin(), arguments.size()});
  call.raw.orig_rax = number;
  const bool changes_code = may_change_code(call);
  if (changes_code) drop_changed_code(thread, call);
  const int64_t result =
      process::RemoteSyscalls(tracer_, thread.task_, AddressSpace::syscall_instruction()).call(number, arguments);
  if (changes_code) tell_of_code(thread);
  return result;
}

void Supervisor::code_written(GuestThread& thread, AddressRange range) {
  if (thread.space_ && affects(*thread.space_, {CodeChange::discarded, range}))
    drop_code(thread, {CodeChange::discarded, range});
}

// Returns whether there was any.
bool Supervisor::drop_changed_code(GuestThread& thread, const process::Registers& call) {
  bool any = false;
  AddressSpace& space = *thread.space_;
  for (const CodeChange& change : changes_by(call, thread.task_)) {
    if (change.range.end <= change.range.begin) continue;
    if (affects(space, change)) {
      any = true;
      drop_code(thread, change);
    }
    if (change.kind != CodeChange::unmapped) continue;
    space.probes().erase(space.probes().lower_bound(change.range.begin), space.probes().lower_bound(change.range.end));
  }
  return any;
}

void Supervisor::drop_code(GuestThread& thread, const CodeChange& change) {
  AddressSpace& space = *thread.space_;
  if (space.needs(change.range)) {
    throw refuse(thread.task_, fmt::format("changes the memory from {} to {}, where Tally keeps its counters",
                                           hex(change.range.begin), hex(change.range.end)));
  }
  for (const std::shared_ptr<Unit>& unit : std::vector(space.units())) {
    if (!is_stale(*unit, change)) continue;
    const bool loses_arena = change.range.overlaps(unit->arena().range());
    if (unit->changeable() && !loses_arena) {
      unit->invalidate(change.range);
      continue;
    }
    const bool all_gone = change.kind == CodeChange::unmapped && change.range.begin <= unit->range().begin &&
                          unit->range().end <= change.range.end;
    retire(space, *unit, all_gone);
  }
  space.give_up(change.range);
  space.collect();
}

}  // namespace tally::pmu::translate
