#include "replay/schedule/group_signal.h"

#include <unistd.h>

#include "core/files.h"
#include "core/process/status.h"
#include "core/text.h"
#include "replay/guest/signals.h"

namespace tally::replay {
namespace {

// Tally must not kill on the program's behalf what the program, having changed its user, could not.
bool has_our_user(Tid tid) {
  return process::Status(tid).field("Uid") == process::Status(Tid{::getpid()}).field("Uid");
}

std::vector<Pid> members_of_our_group() {
  std::vector<Pid> members;
  for (const std::string& name : list_directory("/proc")) {
    const auto pid = static_cast<int>(parse_unsigned(name, 10).value_or(0));
    if (pid != 0 && pid != ::getpid() && ::getpgid(pid) == ::getpgrp()) members.push_back(Pid{pid});
  }
  return members;
}

}  // namespace

GroupSignalGuard::GroupSignalGuard(Call& call, const process::Task& caller) {
  if (call.number != SYS_kill) return;
  const int target = call.integer(0);
  const int signal = call.integer(1);
  if (target > 0 || signal <= 0 || signal >= NSIG) return;
  if (signal != SIGKILL) {
    // Those that do not end a process are harmless, and ignoring SIGCHLD would lose exit statuses.
    const SignalState defaults;
    if (defaults.ignores(signal) || defaults.stops_on(signal)) return;
    struct sigaction ignore{};
    ignore.sa_handler = SIG_IGN;
    if (::sigaction(signal, &ignore, &previous_) == 0) ignored_ = signal;
    return;
  }
  const bool is_member = ::getpgid(raw(caller.pid())) == ::getpgrp();
  const bool names_our_group = target == 0 ? is_member : target != -1 && target == -::getpgrp();
  if (!names_our_group || !has_our_user(caller.tid())) return;
  for (const Pid member : members_of_our_group()) {
    if (member != caller.pid() && ::kill(raw(member), SIGKILL) == 0) killed_.push_back(member);
  }
  call.arguments = {static_cast<uint64_t>(raw(caller.pid())), is_member ? SIGKILL : 0U};
}

GroupSignalGuard::~GroupSignalGuard() {
  if (ignored_ == 0) return;
  // Ignoring it once more discards it, in case a thread of ours has it blocked.
  std::signal(ignored_, SIG_IGN);
  ::sigaction(ignored_, &previous_, nullptr);
}

}  // namespace tally::replay
