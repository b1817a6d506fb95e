#include "pmu/probes/event_meter.h"

#include <sys/syscall.h>

#include <algorithm>

#include "core/log.h"
#include "core/process/stop_request.h"
#include "core/text.h"
#include "pmu/probes/blame.h"
#include "pmu/sampler/recorder.h"
#include "pmu/values/abi.h"

namespace tally::pmu::probes {
namespace {

// A thread as it was at an earlier instruction, for unwinding.
class EarlierThread final : public Thread {
 public:
  EarlierThread(Thread& now, const process::Registers& then) : now_(now), then_(then) {}

  process::Task& task() override { return now_.task(); }
  process::Registers registers() override { return then_; }
  void add_probe(Address address) override { now_.add_probe(address); }
  void remove_probe(Address address) override { now_.remove_probe(address); }

 private:
  Thread& now_;
  process::Registers then_;
};

// One wide access trips every watchpoint that it overlaps.
bool is_same_access(const Triggers::Hit& one, const Triggers::Hit& other) {
  return one.watchpoint && other.watchpoint && one.pc == other.pc && one.watchpoint->event == other.watchpoint->event &&
         one.watchpoint != other.watchpoint;
}

}  // namespace

uint64_t period_of(const Job& job, size_t index) {
  return job.records() && index < job.periods.size() ? job.periods[index] : 1;
}

EventMeter::EventMeter(const Job& job, std::vector<Subject> subjects, std::optional<Offer> no_debug_registers)
    : job_(job),
      search_(job, std::move(subjects)),
      totals_(job, search_.sites()),
      seen_(job.events.size()),
      uncertain_(job.events.size()),
      no_debug_registers_(std::move(no_debug_registers)) {
  for (const Subject& subject : search_.subjects()) {
    if (subject.kind == Subject::Kind::page_fault) page_faults_ = &subject;
    if (subject.kind == Subject::Kind::syscall && needs_values(job, subject.event)) {
      search_.sites().syscall(subject.event, subject.number);
    }
  }
  // Only functions can bring names of their own.
  if (std::ranges::count(search_.subjects(), Subject::Kind::call, &Subject::kind) == 0) search_.sites().check_names();
}

Interest EventMeter::interest() const {
  Interest interest{.threads = true, .code = job_.recorder != nullptr};
  if (job_.recorder != nullptr) interest.stack_depth = job_.recorder->depth_limit();
  for (const Subject& subject : search_.subjects()) {
    interest.code |= subject.needs_search() || subject.is_watch();
    if (subject.kind == Subject::Kind::syscall) interest.syscalls.push_back(subject.number);
  }
  // The result of an interrupted sleep comes from this.
  if (job_.values.any() && !interest.syscalls.empty()) interest.syscalls.push_back(SYS_restart_syscall);
  return interest;
}

const Subject& EventMeter::subject_of(size_t event) const {
  return *std::ranges::find(search_.subjects(), event, &Subject::event);
}

void EventMeter::thread_started(Thread& thread, Thread* parent) {
  process::Task& task = thread.task();
  ThreadCounts& row = rows_.emplace_back(ThreadCounts{task.pid(), task.tid(), task.name()});
  Followed followed{.row = &row, .values = {totals_, row}};
  if (task.stopped()) followed.thread_pointer = values::thread_pointer(task);
  for (const Subject& subject : search_.subjects()) followed.row->values[subject.event] = 0;
  if (parent == nullptr) {
    followed.program = std::make_shared<Program>(search_);
  } else {
    const std::shared_ptr<Program>& inherited = threads_.at(&parent->task()).program;
    followed.program = &task.memory() == &parent->task().memory() ? inherited : std::make_shared<Program>(*inherited);
  }
  followed.loaded = parent != nullptr;
  Followed& added = threads_.insert_or_assign(&task, std::move(followed)).first->second;
  note_driver(thread, added);
  if (parent != nullptr) arm(thread, added);
}

void EventMeter::program_loaded(Thread& thread) {
  process::Task& task = thread.task();
  Followed& caller = threads_.at(&task);
  const bool attaching = job_.target.pid && !caller.loaded;
  disarm(caller);
  caller.values.program_replaced();
  caller.watchpoint_values = {};
  const auto program = std::make_shared<Program>(search_);
  const auto adopt = [&](Followed& followed) {
    followed.program = program;
    followed.excursions = {};
    followed.stacks.reset();
    followed.loaded = true;
  };
  adopt(caller);
  // After exec, no other thread shares the memory.
  if (attaching) {
    for (auto& [other, followed] : threads_) {
      if (&other->memory() == &task.memory()) adopt(followed);
    }
  }
  if (interest().code) program->load(thread, attaching);
  attaching ? arm_all(thread, *program) : arm(thread, caller);
  first_start_.reset();
  if (programs_++ != 0 || search_.first_missing() == nullptr) return;
  if (attaching) require_subjects(*program, true);
  first_start_ = attaching ? std::nullopt : program->start_after_loading();
  if (first_start_) thread.add_probe(*first_start_);
}

// A name that is missing now may yet turn up in a library or a child. Where it cannot, the user need not wait.
void EventMeter::require_subjects(const Program& program, bool attaching) const {
  const bool more_may_come =
      !attaching && std::ranges::any_of(program.space().loaded_modules(),
                                        [](const auto& loaded) { return can_bring_code(*loaded.module); });
  for (const Subject& subject : search_.subjects()) {
    const bool hopeless = subject.module.empty() ? !more_may_come : search_.has_looked_for(subject);
    if (hopeless && !search_.was_found(subject)) throw search_.not_found(subject);
  }
}

void EventMeter::code_changed(Thread& thread) {
  Program& program = *threads_.at(&thread.task()).program;
  const std::vector<Program::Watch> before = program.watches();
  const ModuleMap::Changes changes = program.update(thread);
  if (program.watches() != before) arm_all(thread, program);
  if (thread.inline_events() == nullptr || (changes.added.empty() && changes.removed.empty())) return;
  // Generated code, or another module, may have been where a new module is.
  thread.inline_events()->forget_frames(thread);
  for (auto& [task, followed] : threads_) {
    if (followed.program.get() == &program) followed.stacks.reset();
  }
}

void EventMeter::probe_hit(Thread& thread, Address address) {
  Followed& followed = threads_.at(&thread.task());
  if (address == first_start_) require_subjects(*followed.program, false);
  std::vector<const Subject*> happened;
  std::vector<const values::Site*> sites;
  Program& program = *followed.program;
  program.pass(address, thread.registers().sp(), followed.excursions, happened, sites);
  followed.watchpoint_values.finish(thread, program, address, followed.values, race_check(followed));
  followed.values.probe_hit(thread, sites, describer(thread), [&](size_t event, Address place, InlineNeeds wanted) {
    return program.add_landmark(thread, place, subject_of(event), wanted);
  });
  for (const values::Site* site : sites) note_stop(thread, subject_of(site->event));
  if (program.reach_thread_locals(thread, address)) {
    followed.thread_pointer = values::thread_pointer(thread.task());
    arm_all(thread, program);
  }
  followed.program->follow_resolvers(thread, address, followed.excursions);
  for (const Subject* subject : happened) {
    occur(thread, followed, {.event = subject->event});
    note_stop(thread, *subject);
  }
}

values::Describe EventMeter::describer(Thread& thread) const {
  return [this, &thread](size_t event) { return job_.recorder->describe(thread, {.event = event}); };
}

WatchpointValues::IsRaced EventMeter::race_check(const Followed& followed) const {
  return [this, &followed](size_t event) {
    const auto& watches = followed.program->watches();
    const auto is_shared = [&](const Program::Watch& watch) {
      return watch.subject->event == event && !watch.is_thread_local;
    };
    return std::ranges::any_of(watches, is_shared) && std::ranges::any_of(threads_, [&](const auto& entry) {
             const Followed& other = entry.second;
             return &other != &followed && other.program == followed.program && other.triggers &&
                    other.triggers->has_untaken_hits(event);
           });
  };
}

void EventMeter::note_stop(Thread& thread, const Subject& subject) {
  if (is_in_line_ || !stop_rate_.note_stop(thread.task().pid(), subject.is_watch())) return;
  const bool is_free_to_choose = host_has_inline_events && job_.engine == "auto" && !job_.target.pid;
  if (!is_free_to_choose || thread.ask_for_inline_events(false) || std::exchange(has_hinted_, true)) return;
  log_line(
      fmt::format("{} is frequent, and the program stops at each; in a run of its own with --engine translate, it "
                  "would not",
                  subject.label));
}

void EventMeter::note_driver(Thread& thread, Followed& followed) {
  followed.in_line = thread.inline_events();
  if (followed.in_line == nullptr) return;
  followed.thread = &thread;
  is_in_line_ = true;
}

void EventMeter::driver_changed(Thread& thread) {
  Followed& followed = threads_.at(&thread.task());
  disarm(followed);
  note_driver(thread, followed);
  followed.program->plant_probes(thread);
  if (first_start_) thread.add_probe(*first_start_);
  arm(thread, followed);
}

void EventMeter::probe_counted(Thread& thread, Address address, uint64_t times) {
  Followed& followed = threads_.at(&thread.task());
  for (const Subject* subject : followed.program->counted_at(address)) followed.row->values[subject->event] += times;
}

void EventMeter::events_logged(Thread& thread, std::span<const LoggedEvent> events) {
  Followed& followed = threads_.at(&thread.task());
  const Program& program = *followed.program;
  shared_columns_.reset();
  for (const LoggedEvent& logged : events) {
    happened_.clear();
    sites_.clear();
    const auto describe_logged = [&](size_t event) { return describe(thread, followed, logged, subject_of(event)); };
    if (logged.kind == LoggedEvent::probe) {
      program.pass(logged.instruction, logged.sp, followed.excursions, happened_, sites_);
    }
    if (logged.kind != LoggedEvent::access) followed.values.logged(logged, sites_, std::cref(describe_logged));
    if (logged.kind == LoggedEvent::access) {
      const Program::Watch* const watch = program.watch_at(logged.watch, logged.address, followed.thread_pointer);
      if (watch != nullptr && !program.is_set_up_by_loader(*watch, logged.instruction)) {
        const values::Change change{logged.size, logged.old_value, logged.new_value};
        watch->site != nullptr ? sites_.push_back(watch->site) : happened_.push_back(watch->subject);
        if (watch->site != nullptr) followed.values.accessed(*watch->site, change, std::cref(describe_logged));
      }
    }
    // Even if --where has left it out, so that the thread need not stop for this stack again.
    if (logged.unwind_from != nullptr && !sites_.empty()) describe_logged(sites_.front()->event);
    for (const Subject* subject : happened_) occur_in_line(thread, followed, logged, *subject);
  }
  if (!samples_.empty()) job_.recorder->record(samples_);
  samples_.clear();
}

void EventMeter::occur_in_line(Thread& thread, Followed& followed, const LoggedEvent& logged, const Subject& subject) {
  ++followed.row->values[subject.event];
  if (job_.recorder == nullptr) return;
  const uint64_t period = period_of(job_, subject.event);
  if (period == 1 || ++seen_[subject.event] % period == 0) {
    samples_.emplace_back(describe(thread, followed, logged, subject)).weight = period;
  } else if (logged.unwind_from != nullptr) {
    describe(thread, followed, logged, subject);  // so that the thread need not stop for this stack again
  }
}

trace::Sample EventMeter::describe(Thread& thread, Followed& followed, const LoggedEvent& logged,
                                   const Subject& subject) {
  Recorder& recorder = *job_.recorder;
  if (!shared_columns_) shared_columns_ = {.thread = recorder.thread_id(thread), .tick = recorder.tick(thread)};
  for (auto other = threads_.begin(); !followed.stacks && other != threads_.end(); ++other) {
    if (other->second.program == followed.program) followed.stacks = other->second.stacks;
  }
  if (!followed.stacks) followed.stacks = std::make_shared<LoggedStacks>(recorder, followed.program->space());

  trace::Sample sample = *shared_columns_;
  sample.event = static_cast<uint16_t>(subject.event);
  sample.time = logged.time;
  sample.stack = followed.stacks->stack_of(thread, logged);
  if (sample.tick) *sample.tick -= logged.ticks_ago;
  if (logged.kind != LoggedEvent::access) return sample;
  sample.data_address = logged.address.value;
  // All of a named variable is one object.
  const Program::Watch& watch = *followed.program->watch_at(subject.event, logged.address, followed.thread_pointer);
  sample.data = followed.stacks->data_at(
      thread, watch.owner.first != nullptr ? watch.range_for(followed.thread_pointer).begin : logged.address);
  return sample;
}

void EventMeter::accesses_missed(Thread& thread) {
  for (const Program::Watch& watch : threads_.at(&thread.task()).program->watches()) {
    search_.note_gap(*watch.subject,
                     "the program ran a gather, a scatter or a masked store that the translate engine cannot follow");
  }
}

void EventMeter::probe_missed(Thread& thread, Address address) {
  threads_.at(&thread.task()).program->note_missed(address);
}

void EventMeter::syscall_entered(Thread& thread, long number) {
  for (const Subject& subject : search_.subjects()) {
    if (subject.kind != Subject::Kind::syscall || subject.number != number) continue;
    Followed& followed = threads_.at(&thread.task());
    if (needs_values(job_, subject.event)) {
      followed.values.syscall_entered(thread, search_.sites().syscall(subject.event, number), describer(thread));
    } else {
      occur(thread, followed, {.event = subject.event});
    }
  }
}

void EventMeter::syscall_exited(Thread& thread) {
  const auto found = threads_.find(&thread.task());
  if (found != threads_.end()) found->second.values.syscall_exited(thread);
}

SignalFate EventMeter::signal_arrived(Thread& thread, const siginfo_t& info) {
  Followed& followed = threads_.at(&thread.task());
  // Any signal will do: a page fault that fails raises one of its own, and not ours.
  take_hits(thread, followed);
  if (is_trigger_signal(info)) return SignalFate::discard;
  followed.put_off.note_signal(thread.task(), info.si_signo);
  for (const Subject& subject : search_.subjects()) {
    if (subject.kind != Subject::Kind::signal || subject.number != info.si_signo) continue;
    Occurrence occurrence{.event = subject.event};
    if ((info.si_signo == SIGSEGV || info.si_signo == SIGBUS) && info.si_code > 0 && info.si_code != SI_KERNEL) {
      occurrence.data_address = {reinterpret_cast<uint64_t>(info.si_addr)};
    }
    occur(thread, followed, occurrence);
  }
  return SignalFate::deliver;
}

void EventMeter::thread_ending(Thread& thread) {
  // Taken out first, so that its triggers close even if recording fails.
  auto node = threads_.extract(&thread.task());
  if (!node) return;
  Followed& followed = node.mapped();
  followed.row->name = thread.task().name();
  take_hits(thread, followed);
  disarm(followed);
  followed.watchpoint_values.finish(thread, *followed.program, std::nullopt, followed.values, race_check(followed));
  followed.values.thread_ended(job_.target.pid && process::stop_requested());
}

void EventMeter::occur(Thread& thread, Followed& followed, const Occurrence& occurrence) {
  ++followed.row->values[occurrence.event];
  record(thread, occurrence);
}

void EventMeter::record(Thread& thread, Occurrence occurrence) {
  occurrence.weight = period_of(job_, occurrence.event);
  if (++seen_[occurrence.event] % occurrence.weight != 0 || job_.recorder == nullptr) return;
  job_.recorder->record(thread, occurrence);
}

std::optional<Error> EventMeter::needs_inline_watches(const Program& program) const {
  if (program.watches().empty()) return std::nullopt;
  const Program::Watch& last = program.watches().back();
  const std::string remedy = host_has_inline_events && !job_.target.pid ? "give --engine translate, or " : "";
  if (no_debug_registers_) {
    return Error(fmt::format("cannot follow {}: {}", last.subject->label, no_debug_registers_->reason),
                 remedy + no_debug_registers_->remedy);
  }
  if (program.watchpoints().size() <= debug_registers) return std::nullopt;
  return Error(
      fmt::format("cannot watch the {} bytes of {}: the CPU has {} hardware watchpoints, each for 8 aligned bytes",
                  group_digits(last.range.size()), last.subject->label, debug_registers),
      remedy + "watch fewer variables in one run, or a part of one, as VAR+OFFSET/LENGTH");
}

bool EventMeter::awaits_translator(Thread& thread, const Program& program) const {
  if (thread.inline_events() != nullptr) return false;
  std::optional<Error> shortfall = needs_inline_watches(program);
  if (shortfall && !thread.ask_for_inline_events(true)) throw std::move(*shortfall);
  // Debug registers cannot tell the values of threads that race, nor what the kernel wrote.
  const auto has_values = [](const Program::Watch& watch) { return watch.site != nullptr; };
  return shortfall || (std::ranges::any_of(program.watches(), has_values) && thread.ask_for_inline_events(true));
}

void EventMeter::arm(Thread& thread, Followed& followed) {
  if (!awaits_translator(thread, *followed.program)) set_watches(thread.task(), followed);
}

void EventMeter::arm_all(Thread& thread, const Program& program) {
  if (awaits_translator(thread, program)) return;
  for (auto& [task, followed] : threads_) {
    if (followed.program.get() == &program) set_watches(*task, followed);
  }
}

void EventMeter::set_watches(process::Task& task, Followed& followed) {
  for (const Program::Watch& watch : followed.program->watches()) {
    if (!watch.is_thread_local || followed.thread_pointer) continue;
    search_.note_gap(*watch.subject, "the copy of a thread that was asleep could not be found");
  }
  if (followed.in_line != nullptr) {
    std::vector<WatchedRange> ranges;
    for (const Program::Watch& watch : followed.program->watches()) {
      ranges.push_back({.range = watch.range_for(followed.thread_pointer),
                        .id = static_cast<uint32_t>(watch.subject->event),
                        .reads_too = watch.subject->kind == Subject::Kind::access,
                        .may_be_stack = watch.may_be_stack,
                        .needs = watch.site != nullptr ? watch.site->needs : watch.subject->needs});
    }
    followed.in_line->watch(*followed.thread, ranges);
  }
  std::vector<Watchpoint> wanted;
  if (followed.in_line == nullptr) wanted = followed.program->watchpoints(followed.thread_pointer);
  // That of a thread-local variable wraps, if the thread pointer is not known.
  if (!followed.thread_pointer)
    std::erase_if(wanted, [](const Watchpoint& one) { return one.address.value > INT64_MAX; });
  if (!followed.triggers) {
    if (wanted.empty() && page_faults_ == nullptr) return;
    followed.triggers.emplace(task.tid(), (wanted.empty() ? *page_faults_ : subject_of(wanted.front().event)).label);
    if (page_faults_ != nullptr) followed.triggers->trap_page_faults(page_faults_->label);
  }
  for (const Watchpoint& old : followed.triggers->watchpoints()) {
    if (std::ranges::count(wanted, old) == 0) followed.row->values[old.event] += followed.triggers->unwatch(old);
  }
  for (const Watchpoint& watchpoint : wanted) followed.triggers->watch(watchpoint, subject_of(watchpoint.event).label);
  followed.watchpoint_values.start(*followed.program, task.memory(), followed.thread_pointer,
                                   job_.target.pid.has_value());
}

// The totals of these events are the kernel's, and the Recorder compares them with what reached the trace.
void EventMeter::disarm(Followed& followed) const {
  if (!followed.triggers) return;
  for (const Watchpoint& watchpoint : followed.triggers->watchpoints()) {
    followed.row->values[watchpoint.event] += followed.triggers->unwatch(watchpoint);
  }
  if (page_faults_ != nullptr) followed.row->values[page_faults_->event] += followed.triggers->page_faults();
  followed.triggers.reset();
}

// Leaves out the hits that are no event, and takes them off the kernel's count.
std::vector<Triggers::Hit> EventMeter::take_true_hits(Thread& thread, Followed& followed) {
  const std::vector<Triggers::Hit> all = followed.triggers->take_hits();
  const Program& program = *followed.program;
  std::vector<Triggers::Hit> hits;
  for (auto hit = all.begin(); hit != all.end(); ++hit) {
    const Program::Watch* const watch =
        hit->watchpoint ? program.watch_at(hit->watchpoint->event, hit->watchpoint->address, followed.thread_pointer)
                        : nullptr;
    const bool traps_again =
        std::any_of(hit + 1, all.end(), [&](const auto& later) { return later.watchpoint == hit->watchpoint; });
    const HitMeaning meaning = watch != nullptr ? explain_hit(thread, *hit, watch->range_for(followed.thread_pointer),
                                                              traps_again, program.space())
                                                : HitMeaning::access;
    if (meaning == HitMeaning::unknown) {
      search_.note_gap(*watch->subject, "a masked move came near it, and its mask could not be read");
    }
    if (meaning == HitMeaning::unfinished) followed.watchpoint_values.pass_over(*watch, *hit);
    if (meaning == HitMeaning::masked_out || meaning == HitMeaning::unfinished) {
      --followed.row->values[watch->subject->event];
    } else {
      hits.push_back(*hit);
    }
  }
  return hits;
}

void EventMeter::take_hits(Thread& thread, Followed& followed) {
  if (!followed.triggers) return;
  const std::vector<Triggers::Hit> hits = take_true_hits(thread, followed);
  followed.put_off.note_hits(thread.task(), hits);
  for (auto hit = hits.begin(); hit != hits.end(); ++hit) {
    const size_t event = hit->watchpoint ? hit->watchpoint->event : page_faults_->event;
    const Blame blame = assign_blame(thread, *hit, followed.program->space());
    const bool repeats = followed.put_off.take_repeat(*hit) ||
                         std::any_of(hits.begin(), hit, [&](const auto& other) { return is_same_access(*hit, other); });
    const Program::Watch* const watch =
        hit->watchpoint ? followed.program->watch_at(event, hit->watchpoint->address, followed.thread_pointer)
                        : nullptr;
    EarlierThread then(thread, blame.registers.value_or(process::Registers{}));
    const Occurrence occurrence{.event = event,
                                .instruction = blame.instruction,
                                .data_address = hit->address,
                                .instruction_only = !blame.registers};
    if (!repeats && watch != nullptr && watch->site != nullptr) {
      --followed.row->values[event];  // the kernel has counted it, and now its values decide
      const bool has_successor = std::any_of(hit + 1, hits.end(), [&](const auto& other) {
        return other.watchpoint && other.watchpoint->event == event && !is_same_access(*hit, other);
      });
      const trace::Sample sample = job_.recorder != nullptr ? job_.recorder->describe(then, occurrence)
                                                            : trace::Sample{static_cast<uint16_t>(event)};
      followed.watchpoint_values.hit(thread, *followed.program, *watch, *hit, blame.instruction, sample,
                                     followed.values,
                                     [&](size_t) { return has_successor || race_check(followed)(event); });
      if (!blame.certain) ++uncertain_[event];
      continue;
    }
    if (repeats && watch != nullptr) followed.watchpoint_values.pass_over(*watch, *hit);
    if (repeats || (watch != nullptr && followed.program->is_set_up_by_loader(*watch, blame.instruction))) {
      --followed.row->values[event];
      continue;
    }
    if (!blame.certain) ++uncertain_[event];
    record(then, occurrence);
    if (watch != nullptr) note_stop(thread, *watch->subject);
  }
  followed.watchpoint_values.catch_up(*followed.program, thread.task().memory(), race_check(followed));
}

void EventMeter::read(Measurement& measurement) {
  if (const Subject* missing = search_.first_missing()) throw search_.not_found(*missing);
  for (const ThreadCounts& own : rows_) {
    ThreadCounts& row = measurement.thread(own.pid, own.tid);
    if (row.name.empty()) row.name = own.name;
    for (const auto& [event, value] : own.values) {
      row.values[event] += value;
      measurement.counts[event].value += value;
    }
  }
  for (const Subject& subject : search_.subjects()) {
    if (is_in_line_ && (subject.needs_search() || subject.is_watch())) {
      measurement.counts[subject.event].engine = "translate";
    }
    if (period_of(job_, subject.event) > 1) measurement.counts[subject.event].quality = Quality::sampled;
    if (needs_values(job_, subject.event)) totals_.describe(subject.event, measurement);
    if (std::optional<std::string> gap = search_.gap_in(subject)) {
      measurement.counts[subject.event].quality = Quality::incomplete;
      measurement.counts[subject.event].note = std::move(*gap);
    }
    if (uncertain_[subject.event] == 0 || job_.recorder == nullptr) continue;
    measurement.notes.push_back(
        fmt::format("{}: {} are shown at the instruction that ran next, since the one that made them is not known",
                    subject.label, group_digits(uncertain_[subject.event])));
  }
  for (std::string& note : search_.notes()) measurement.notes.push_back(std::move(note));
}

}  // namespace tally::pmu::probes
