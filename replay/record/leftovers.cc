#include "replay/record/leftovers.h"

#include <fcntl.h>
#include <sys/ipc.h>
#include <unistd.h>

#include "replay/guest/namespaces.h"

namespace tally::replay {
namespace {

struct ObjectCalls {
  long get;
  size_t flags;  // the index of that argument
  long control;
};

constexpr std::array object_calls = {ObjectCalls{SYS_shmget, 2, SYS_shmctl}, ObjectCalls{SYS_semget, 2, SYS_semctl},
                                     ObjectCalls{SYS_msgget, 1, SYS_msgctl}};

// The objects of another namespace go with it.
bool shares_our_objects(const process::Task& task) {
  return namespace_of(task.tid(), "ipc") == namespace_of(Tid{::getpid()}, "ipc");
}

}  // namespace

Leftovers::Leftovers() : terminal_(::open("/dev/tty", O_RDWR | O_CLOEXEC | O_NONBLOCK)) {
  if (::tcgetpgrp(terminal_.get()) != ::getpgrp() || ::tcgetattr(terminal_.get(), &modes_) != 0) terminal_.reset();
}

Leftovers::~Leftovers() {
  static_assert(IPC_RMID == 0, "the calls have it in different places");
  for (const auto& [control, id] : objects_) ::syscall(control, id, 0, 0, 0);
  if (!terminal_) return;
  // If a living group has the terminal, then the user has put Tally in the background.
  const pid_t holder = ::tcgetpgrp(terminal_.get());
  if (holder != ::getpgrp() && ::kill(-holder, 0) == 0) return;
  const auto previous = std::signal(SIGTTOU, SIG_IGN);
  ::tcsetpgrp(terminal_.get(), ::getpgrp());
  ::tcsetattr(terminal_.get(), TCSANOW, &modes_);
  std::signal(SIGTTOU, previous);
}

void Leftovers::note_call(const process::Task& task, const Call& call, int64_t result) {
  constexpr int exclusive = IPC_CREAT | IPC_EXCL;
  for (const ObjectCalls& calls : object_calls) {
    if (result < 0) return;
    const bool makes =
        call.number == calls.get && (call.integer(0) == IPC_PRIVATE || (call[calls.flags] & exclusive) == exclusive);
    const bool removes = call.number == calls.control && call.row().key.operation == IPC_RMID;
    if (makes && shares_our_objects(task)) objects_.emplace(calls.control, result);
    if (removes && shares_our_objects(task)) objects_.erase({calls.control, call.integer(0)});
  }
}

void Leftovers::program_ended() {
  objects_.clear();
  terminal_.reset();
}

}  // namespace tally::replay
