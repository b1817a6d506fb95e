#include "pmu/translate/supervisor/guest_thread.h"

#include "pmu/translate/supervisor/address_space.h"
#include "pmu/translate/supervisor/supervisor.h"

namespace tally::pmu::translate {

process::Registers GuestThread::registers() {
  process::Registers view = task_.registers();
  if (stop_ == Stop::in_call) view.set_pc(view.pc() - process::syscall_instruction().size());
  return view;
}

void GuestThread::add_probe(Address address) { supervisor_.add_probe(*this, address); }

// Its stop stays in the code, and is passed over.
void GuestThread::remove_probe(Address address) {
  if (space_) space_->probes().erase(address);
}

InlineEvents* GuestThread::inline_events() { return &supervisor_.inline_events(); }

void GuestThread::hold() {
  is_suspended_ = true;
  if (!stands_still_) task_.interrupt();
}

void GuestThread::release() {
  is_suspended_ = false;
  supervisor_.unpark(*this);
}

void GuestThread::answer(int64_t result) { supervisor_.answer_syscall(*this, result); }

bool GuestThread::has_clocks() const { return supervisor_.has_clocks(*this); }

void GuestThread::join(std::shared_ptr<AddressSpace> space) {
  area_ = space->take_area(task_);
  if (!area_) return;
  space_ = std::move(space);
  space_->threads().push_back(this);
  area_->start_log();
  // The area may have been another thread's.
  ModelArea(area_->data()).forget();
  area_->watch_all_syscalls(ThreadArea::Watcher::throttle, false);
  area_->watch_all_syscalls(ThreadArea::Watcher::thread, shows_all_syscalls_);
}

void GuestThread::show_all_syscalls() {
  shows_all_syscalls_ = true;
  if (area_) area_->watch_all_syscalls(ThreadArea::Watcher::thread, true);
}

void GuestThread::set_traced(bool traced) {
  is_traced_ = traced;
  if (traced) show_all_syscalls();
}

void GuestThread::raise(const siginfo_t& info) { supervisor_.raise(*this, info); }

void GuestThread::leave_space() {
  std::erase(space_->threads(), this);
  space_->give_back(std::move(area_));
  space_.reset();
}

}  // namespace tally::pmu::translate
