#include "pmu/tracing/native_thread.h"

#include "pmu/tracing/machine_code.h"

namespace tally::pmu {

void NativeThread::connect(InterceptorChain& chain, std::function<void()> run_on) {
  chain_ = &chain;
  run_on_ = std::move(run_on);
}

void NativeThread::hold() {
  is_wanted_held_ = true;
  if (!is_held()) task().interrupt();
}

void NativeThread::release() {
  is_wanted_held_ = false;
  if (std::exchange(is_parked_, false)) run_on_();
}

void NativeThread::answer(int64_t result) {
  answer_ = result;
  skip_syscall(task());
  if (std::exchange(awaits_answer_, false)) run_on_();
}

bool NativeThread::intercept_entry() {
  if (!chain_->wants(*this)) return false;
  const Verdict verdict = chain_->enter(*this);
  if (verdict.kind == Verdict::answer) answer(verdict.result);
  awaits_answer_ = verdict.kind == Verdict::wait;
  if (is_held()) chain_->thread_held(*this);
  return true;
}

void NativeThread::intercept_exit() {
  if (const auto result = std::exchange(answer_, std::nullopt)) task().change_registers().set_result(*result);
  chain_->exit(*this);
}

void NativeThread::park_if_held() {
  is_parked_ = is_wanted_held_;
  if (is_parked_) chain_->thread_held(*this);
}

// Any other stop uses up the interrupt that hold() asked for.
bool NativeThread::prepare_to_resume() {
  if (is_parked_ || awaits_answer_) return false;
  if (is_wanted_held_) task().interrupt();
  return true;
}

void NativeThread::stop_intercepting() {
  is_wanted_held_ = is_parked_ = awaits_answer_ = false;
  chain_->thread_ending(*this);
}

}  // namespace tally::pmu
