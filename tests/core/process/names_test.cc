#include "core/process/names.h"

#include <doctest/doctest.h>
#include <sys/syscall.h>

#include <csignal>

namespace tally::process {

TEST_CASE("system calls are found by name or number") {
  CHECK(syscall_name(SYS_openat) == "openat");
  CHECK(syscall_name(999) == "syscall 999");
  CHECK(syscall_number("MMAP") == SYS_mmap);
  CHECK(syscall_number("mseal") == 462);
  CHECK(syscall_number("999") == 999);
  CHECK(!syscall_number("opnat"));
  CHECK(!syscall_number("4294967296"));
  for (const std::string& name : syscall_names()) CHECK(syscall_name(syscall_number(name).value()) == name);
}

TEST_CASE("signals are found by any of their spellings") {
  CHECK(signal_name(SIGSEGV) == "SIGSEGV");
  CHECK(signal_name(32) == "signal 32");
  CHECK(signal_number("usr1") == SIGUSR1);
  CHECK(signal_number("SIGPOLL") == SIGIO);
  CHECK(signal_number("rtmin+2") == SIGRTMIN + 2);
  CHECK(signal_number("SIGRTMAX-1") == SIGRTMAX - 1);
  CHECK(signal_number("11") == SIGSEGV);
  CHECK(!signal_number("0"));
  CHECK(!signal_number("65"));
  CHECK(!signal_number("SIG"));
  for (const std::string& name : signal_names()) CHECK(signal_name(signal_number(name).value()) == name);
}

}  // namespace tally::process
