#include "core/process/stand_in.h"

#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>

#include "core/error.h"
#include "core/process/launch.h"

namespace tally::process {

void continue_behind_stand_in() {
  sigset_t passed_on;
  sigset_t previous;
  ::sigemptyset(&passed_on);
  for (const int signal : {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2, SIGCHLD})
    ::sigaddset(&passed_on, signal);
  std::signal(SIGCHLD, SIG_DFL);
  ::sigprocmask(SIG_BLOCK, &passed_on, &previous);
  const int stand_in = ::getpid();
  const int worker = check_os(::fork(), "start a process");
  if (worker == 0) {
    ::setsid();
    ::prctl(PR_SET_PDEATHSIG, SIGTERM);
    ::sigprocmask(SIG_SETMASK, &previous, nullptr);
    if (::getppid() != stand_in) ::_exit(1);
    return;
  }
  int status = 0;
  while (::waitpid(worker, &status, WNOHANG) == 0) {
    if (const int signal = ::sigwaitinfo(&passed_on, nullptr); signal > 0 && signal != SIGCHLD) ::kill(worker, signal);
  }
  ::_exit(shell_status(status));
}

}  // namespace tally::process
