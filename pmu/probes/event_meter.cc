#include "pmu/probes/event_meter.h"

#include <algorithm>

#include "core/text.h"
#include "pmu/probes/blame.h"
#include "pmu/sampler/recorder.h"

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

EventMeter::EventMeter(const Job& job, std::vector<Subject> subjects)
    : job_(job), search_(std::move(subjects)), seen_(job.events.size()), uncertain_(job.events.size()) {
  for (const Subject& subject : search_.subjects()) {
    if (subject.kind == Subject::Kind::page_fault) page_faults_ = &subject;
  }
}

Interest EventMeter::interest() const {
  Interest interest{.threads = true, .code = job_.recorder != nullptr};
  for (const Subject& subject : search_.subjects()) {
    interest.code |= subject.needs_search() || subject.is_watch();
    if (subject.kind == Subject::Kind::syscall) interest.syscalls.push_back(subject.number);
  }
  return interest;
}

const Subject& EventMeter::subject_of(size_t event) const {
  return *std::ranges::find(search_.subjects(), event, &Subject::event);
}

void EventMeter::thread_started(Thread& thread, Thread* parent) {
  process::Task& task = thread.task();
  Followed followed{.row = &rows_.emplace_back(ThreadCounts{task.pid(), task.tid(), task.name()})};
  for (const Subject& subject : search_.subjects()) followed.row->values[subject.event] = 0;
  if (parent == nullptr) {
    followed.program = std::make_shared<Program>(search_);
  } else {
    const std::shared_ptr<Program>& inherited = threads_.at(&parent->task()).program;
    followed.program = &task.memory() == &parent->task().memory() ? inherited : std::make_shared<Program>(*inherited);
  }
  followed.loaded = parent != nullptr;
  Followed& added = threads_[&task] = std::move(followed);
  if (parent != nullptr) arm(task.tid(), added);
}

void EventMeter::program_loaded(Thread& thread) {
  process::Task& task = thread.task();
  Followed& caller = threads_.at(&task);
  const bool attaching = job_.target.pid && !caller.loaded;
  disarm(caller);
  const auto program = std::make_shared<Program>(search_);
  const auto adopt = [&](Followed& followed) {
    followed.program = program;
    followed.excursions = {};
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
  attaching ? arm_all(*program) : arm(task.tid(), caller);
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
  const std::vector<Watchpoint> before = program.watchpoints();
  program.update(thread);
  if (program.watchpoints() != before) arm_all(program);
}

void EventMeter::probe_hit(Thread& thread, Address address) {
  Followed& followed = threads_.at(&thread.task());
  if (address == first_start_) require_subjects(*followed.program, false);
  for (const Subject* subject : followed.program->hit(thread, address, followed.excursions)) {
    occur(thread, followed, {.event = subject->event});
  }
}

void EventMeter::probe_missed(Thread& thread, Address address) {
  threads_.at(&thread.task()).program->note_missed(address);
}

void EventMeter::syscall_entered(Thread& thread, long number) {
  for (const Subject& subject : search_.subjects()) {
    if (subject.kind != Subject::Kind::syscall || subject.number != number) continue;
    occur(thread, threads_.at(&thread.task()), {.event = subject.event});
  }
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

void EventMeter::arm(Tid tid, Followed& followed) {
  const std::vector<Watchpoint> wanted = followed.program->watchpoints();
  if (!followed.triggers) {
    if (wanted.empty() && page_faults_ == nullptr) return;
    followed.triggers.emplace(tid, (wanted.empty() ? *page_faults_ : subject_of(wanted.front().event)).label);
    if (page_faults_ != nullptr) followed.triggers->trap_page_faults(page_faults_->label);
  }
  for (const Watchpoint& old : followed.triggers->watchpoints()) {
    if (std::ranges::count(wanted, old) == 0) followed.row->values[old.event] += followed.triggers->unwatch(old);
  }
  for (const Watchpoint& watchpoint : wanted) followed.triggers->watch(watchpoint, subject_of(watchpoint.event).label);
}

void EventMeter::arm_all(const Program& program) {
  for (auto& [task, followed] : threads_) {
    if (followed.program.get() == &program) arm(task->tid(), followed);
  }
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

void EventMeter::take_hits(Thread& thread, Followed& followed) {
  if (!followed.triggers) return;
  const std::vector<Triggers::Hit> hits = followed.triggers->take_hits();
  followed.put_off.note_hits(thread.task(), hits);
  for (auto hit = hits.begin(); hit != hits.end(); ++hit) {
    const size_t event = hit->watchpoint ? hit->watchpoint->event : page_faults_->event;
    const Blame blame = assign_blame(thread, *hit, followed.program->space());
    const bool repeats = followed.put_off.take_repeat(*hit) ||
                         std::any_of(hits.begin(), hit, [&](const auto& other) { return is_same_access(*hit, other); });
    if (repeats || (hit->watchpoint && followed.program->is_set_up_by_loader(*hit->watchpoint, blame.instruction))) {
      --followed.row->values[event];
      continue;
    }
    if (!blame.certain) ++uncertain_[event];
    EarlierThread then(thread, blame.registers.value_or(process::Registers{}));
    record(then, {.event = event,
                  .instruction = blame.instruction,
                  .data_address = hit->address,
                  .instruction_only = !blame.registers});
  }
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
    if (period_of(job_, subject.event) > 1) measurement.counts[subject.event].quality = Quality::sampled;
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
