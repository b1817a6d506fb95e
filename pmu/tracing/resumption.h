#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "core/process/registers.h"

namespace tally::pmu {

// A signal can put off an instruction that has been reported already, or make the kernel restart a system call. The
// thread then begins that instruction again, and this tells such a second attempt from a new execution. It follows
// the return from the handler, since one that leaves by longjmp makes no second attempt.
class Resumption {
 public:
  enum Progress { probed, called };

  // The thread has got this far with the instruction at the pc.
  void begun(const process::Registers& registers, Progress progress) {
    current_ = {registers.pc(), registers.sp(), progress};
    // Whatever was put off here before has been abandoned.
    std::erase_if(suspended_, [&](const Attempt& attempt) { return attempt.is_at(registers); });
  }
  void completed() { current_.reset(); }
  bool has(const process::Registers& registers, Progress progress) const {
    return current_ && current_->is_at(registers) && current_->progress >= progress;
  }
  bool in_progress() const { return current_.has_value(); }

  void handler_entered() {
    if (suspended_.size() == suspension_limit) suspended_.erase(suspended_.begin());
    if (current_) suspended_.push_back(*current_);
    current_.reset();
  }
  // With the registers that rt_sigreturn has restored.
  void handler_returned(const process::Registers& registers) {
    current_.reset();
    const auto found = std::ranges::find(suspended_.rbegin(), suspended_.rend(), registers.sp(), &Attempt::sp);
    if (found == suspended_.rend()) return;
    if (found->is_at(registers)) current_ = *found;
    suspended_.erase(std::next(found).base());
  }
  bool awaits_handler() const { return !suspended_.empty(); }

 private:
  static constexpr size_t suspension_limit = 1024;

  struct Attempt {
    Address pc;
    Address sp;
    Progress progress = probed;

    bool is_at(const process::Registers& registers) const { return pc == registers.pc() && sp == registers.sp(); }
  };

  std::optional<Attempt> current_;
  std::vector<Attempt> suspended_;
};

}  // namespace tally::pmu
