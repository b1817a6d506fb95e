#include "replay/guest/startup.h"

#include <sys/personality.h>

#include "core/files.h"
#include "core/text.h"

namespace tally::replay {

void fix_layout(process::Command& command) {
  command.before_exec.emplace_back([] {
    // A container may forbid it, which has_fixed_layout() then shows.
    ::personality(ADDR_NO_RANDOMIZE);
    return 0;
  });
}

bool has_fixed_layout(Pid pid) {
  const std::string flags = try_read_file(fmt::format("/proc/{}/personality", pid)).value_or("0");
  return (parse_unsigned(trim(flags), 16).value_or(0) & ADDR_NO_RANDOMIZE) != 0 ||
         try_read_file("/proc/sys/kernel/randomize_va_space") == "0\n";
}

void reset_signals(process::Command& command) {
  command.before_exec.emplace_back([] {
    for (int signal = 1; signal < NSIG; ++signal) std::signal(signal, SIG_DFL);
    const sigset_t none{};
    return ::pthread_sigmask(SIG_SETMASK, &none, nullptr);
  });
}

}  // namespace tally::replay
