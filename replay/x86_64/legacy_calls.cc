#include "replay/x86_64/legacy_calls.h"

#include <algorithm>
#include <cerrno>

#include "replay/guest/time.h"

namespace tally::replay {
namespace {

// clang-format off
constexpr auto native_numbers = std::to_array<std::pair<long, long>>({
    {20, SYS_getpid}, {27, SYS_alarm}, {37, SYS_kill}, {57, SYS_setpgid}, {64, SYS_getppid}, {65, SYS_getpgrp},
    {66, SYS_setsid}, {132, SYS_getpgid}, {147, SYS_getsid}, {224, SYS_gettid}, {238, SYS_tkill}, {270, SYS_tgkill},
    {318, SYS_getcpu}, {355, SYS_getrandom}, {403, SYS_clock_gettime}, {434, SYS_pidfd_open}});
// clang-format on

enum LegacyNumber : long {
  legacy_exit = 1,
  legacy_write = 4,
  legacy_time = 13,
  legacy_gettimeofday = 78,
  legacy_exit_group = 252,
  legacy_clock_gettime = 265,
};

}  // namespace

LegacyCall::LegacyCall(const process::Registers& registers) {
  const user_regs_struct& raw = registers.raw;
  call_ = {static_cast<int32_t>(raw.rax), {raw.rbx, raw.rcx, raw.rdx, raw.rsi, raw.rdi, raw.rbp}};
  for (uint64_t& argument : call_.arguments) argument &= UINT32_MAX;
}

std::optional<Call> LegacyCall::native_form() const {
  const auto* found = std::ranges::find(native_numbers, call_.number, &std::pair<long, long>::first);
  return found == native_numbers.end() ? std::nullopt : std::optional(Call{found->second, call_.arguments});
}

std::optional<int64_t> LegacyCall::read_clock(const process::Memory& memory,
                                              const std::function<uint64_t(clockid_t)>& now) const {
  const auto put = [&](size_t index, const auto& value) {
    return call_[index] == 0 || memory.write_value(call_.pointer(index), value);
  };
  const auto narrow = [&](clockid_t clock, uint64_t unit) {
    const uint64_t time = now(clock);
    return std::array{static_cast<int32_t>(time / one_second), static_cast<int32_t>(time % one_second / unit)};
  };
  switch (call_.number) {
    case legacy_time: {
      const int32_t seconds = narrow(CLOCK_REALTIME, 1)[0];
      return put(0, seconds) ? seconds : -EFAULT;
    }
    case legacy_gettimeofday:
      return put(0, narrow(CLOCK_REALTIME, one_microsecond)) && put(1, uint64_t{0}) ? 0 : -EFAULT;
    case legacy_clock_gettime:
      if (call_.integer(0) > CLOCK_TAI) return -EINVAL;
      return put(1, narrow(call_.integer(0), 1)) ? 0 : -EFAULT;
    default: return std::nullopt;
  }
}

bool LegacyCall::is_harmless() const {
  return call_.number == legacy_exit || call_.number == legacy_exit_group || call_.number == legacy_write;
}

}  // namespace tally::replay
