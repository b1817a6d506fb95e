#include <doctest/doctest.h>
#include <fcntl.h>
#include <linux/futex.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "core/process/names.h"
#include "pmu/tracing/code_changes.h"
#include "replay/pin/proc_text.h"
#include "replay/schedule/waits.h"
#include "replay/syscalls/call_memory.h"

namespace tally::replay {
namespace {

std::vector<Syscall> all_rows() {
  std::vector<Syscall> rows;
  for (const std::span<const Syscall> family : syscall_families())
    rows.insert(rows.end(), family.begin(), family.end());
  return rows;
}

// A call that finds this row, with all its other arguments 0.
Call call_for(const Syscall& row) {
  Call call{row.key.number};
  uint64_t operation = row.key.operation.value_or(UINT64_MAX);
  for (size_t i = row.arguments.size(); i-- != 0;) {
    if (row.arguments[i].role == Role::operation)
      call.arguments[i] = std::exchange(operation, operation >> 32) & UINT32_MAX;
  }
  return call;
}

uint64_t place_of(const void* pointer) { return address_of(pointer).value; }

TEST_CASE("each row is the only one for its call, and is found") {
  std::set<std::pair<long, std::optional<uint64_t>>> keys;
  for (const Syscall& row : all_rows()) {
    CAPTURE(name_of(call_for(row)));
    CHECK(keys.emplace(row.key.number, row.key.operation).second);
    CHECK(call_for(row).row().key.operation == row.key.operation);
  }
  CHECK(Call{9999}.traits().replaying == Replaying::declined);
  CHECK(Call{SYS_ioctl, {0, 0x1234}}.traits().replaying == Replaying::guessed);
  CHECK(name_of({SYS_ioctl, {0, TCGETS}}) == "ioctl TCGETS");
  CHECK(name_of({SYS_ioctl, {0, 0x1234}}) == "ioctl 0x1234");
}

// The names are made from the kernel's headers, with the newer calls besides.
TEST_CASE("every system call has a row") {
  const std::vector<std::string> names = process::syscall_names();
  CHECK(names.size() > 360);
  for (const std::string& name : names) {
    CAPTURE(name);
    const long number = process::syscall_number(name).value();
    CHECK(Call{number}.row().key.number == number);
  }
}

TEST_CASE("each row has what its traits need") {
  for (const Syscall& row : all_rows()) {
    CAPTURE(name_of(call_for(row)));
    const Action action = row.traits.action;
    if (action == Action::reads) CHECK(row.arguments[1].is_written);
    if (action == Action::writes) CHECK(row.arguments[1].is_read);
    if (action == Action::writes || action == Action::splices) CHECK(row.find(Role::changed_descriptor));
    if (action == Action::signals) CHECK(row.find(Role::signal));
    if (row.find(Role::timeout)) CHECK(row.traits.blocking != Blocking::none);
    if (row.traits.replaying == Replaying::declined) CHECK(row.traits.error > 0);
    for (const Argument& argument : row.arguments) {
      CHECK((argument.extent != Extent::none) == (argument.is_read || argument.is_written));
      for (const Field& field : argument.fields) {
        if (argument.extent == Extent::fixed) CHECK(field.offset + sizeof(int) <= argument.size);
      }
    }
  }
}

TEST_CASE("no call that can change code is skipped in a replay") {
  const process::Task task(Pid{::getpid()}, Tid{::gettid()}, std::make_shared<process::Memory>(Tid{::gettid()}));
  size_t changing = 0;
  for (const Syscall& row : all_rows()) {
    Call call = call_for(row);
    CAPTURE(name_of(call));
    if (!row.find(Role::operation) || row.key.number == SYS_madvise) call.arguments[0] = call.arguments[1] = 0x10000;
    if (pmu::changes_by(call.registers(), task).empty()) continue;
    ++changing;
    CHECK(row.traits.replaying != Replaying::emulated);
  }
  CHECK(changing >= 8);
}

// The kernel is the oracle: each call is really made, on memory that is filled with a pattern.
TEST_CASE("the outputs of a call cover all that the kernel writes") {
  constexpr uint8_t pattern = 0xa5;
  static std::array<uint8_t, 4096> arena;
  const uint64_t first = place_of(arena.data());
  const uint64_t second = first + 1024;
  std::array<int, 2> pair{};
  REQUIRE(::socketpair(AF_UNIX, SOCK_DGRAM, 0, pair.data()) == 0);
  const auto socket = static_cast<uint64_t>(pair[0]);
  std::array<iovec, 2> pieces = {{{arena.data(), 3}, {arena.data() + 100, 50}}};
  msghdr message{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
  socklen_t length = 64;
  const std::vector<Call> calls = {
      {SYS_read, {socket, first, 100}},
      {SYS_readv, {socket, place_of(pieces.data()), 2}},
      {SYS_recvmsg, {socket, place_of(&message)}},
      {SYS_getsockopt, {socket, SOL_SOCKET, SO_PEERCRED, first, place_of(&length)}},
      {SYS_ioctl, {socket, FIONREAD, first}},
      {SYS_fstat, {socket, first}},
      {SYS_fstatfs, {socket, first}},
      {SYS_fcntl, {socket, F_GETOWN_EX, first}},
      {SYS_getresuid, {first, second, 8}},  // fails at the third
      {SYS_readlink, {place_of("/proc/self/exe"), first, 1000}},
      {SYS_gettimeofday, {first, second}},
      {SYS_getrusage, {0, first}},
      {SYS_sched_getaffinity, {0, 1024, first}},
      {SYS_rt_sigaction, {SIGUSR1, 0, first, 8}},
      {SYS_uname, {first}},
      {SYS_sysinfo, {first}},
  };
  const process::Memory memory(Tid{::gettid()});
  for (const Call& call : calls) {
    CAPTURE(name_of(call));
    REQUIRE(::send(pair[1], "twelve bytes", 12, MSG_DONTWAIT) == 12);
    arena.fill(pattern);
    const long result = ::syscall(call.number, call[0], call[1], call[2], call[3], call[4], call[5]);
    const std::vector<AddressRange> outputs = outputs_of(call, result < 0 ? -errno : result, memory);
    CHECK(std::ranges::count(arena, pattern) < std::ssize(arena));
    for (const AddressRange& range : outputs) {
      if (range.begin.value - first < arena.size())
        std::fill_n(&arena[range.begin.value - first], range.size(), pattern);
    }
    CHECK(std::ranges::count(arena, pattern) == std::ssize(arena));
    ::recv(pair[0], arena.data(), arena.size(), MSG_DONTWAIT);
  }
  for (const int end : pair) ::close(end);
}

TEST_CASE("timeouts are read in the form that the row gives") {
  const process::Memory memory(Tid{::gettid()});
  const timespec time{2, 3};
  const auto timeout = [&](const Call& call) { return timeout_of(call, memory).value(); };
  CHECK(timeout({SYS_poll, {0, 0, 7}}).nanoseconds == 7'000'000);
  CHECK(timeout({SYS_select, {0, 0, 0, 0, place_of(&time)}}).nanoseconds == 2'000'003'000);
  CHECK(timeout({SYS_futex, {0, FUTEX_WAIT_PRIVATE, 0, place_of(&time)}}).clock == std::nullopt);
  CHECK(timeout({SYS_futex, {0, FUTEX_WAIT_BITSET | FUTEX_CLOCK_REALTIME, 0, place_of(&time)}}).clock ==
        CLOCK_REALTIME);
  CHECK_FALSE(timeout_of({SYS_futex, {0, FUTEX_REQUEUE, 0, 5}}, memory));
  CHECK_FALSE(timeout_of(without_timeout({SYS_poll, {0, 0, 7}}), memory));
}

TEST_CASE("only the ids in a path of /proc are mapped") {
  const IdMapping next = [](int id) { return id + 1; };
  CHECK(map_ids_in_path("/proc/12/task/14/fd/3", "", next) == "/proc/13/task/15/fd/3");
  CHECK(map_ids_in_path("/proc/12/root/tmp/task/12", "", next) == "/proc/13/root/tmp/task/12");
  CHECK(map_ids_in_path("14/stat", "/proc/12/task", next) == "15/stat");
  CHECK(map_ids_in_path("../12", "/proc/self", next) == "../13");
  CHECK(map_ids_in_path("12", "/tmp", next) == "12");
}

TEST_CASE("a name with spaces and brackets does not shift the fields of stat") {
  VirtualIds ids;
  ids.add(Tid{4'500'000});
  CHECK(pin_proc_text("/proc/4500000/stat", "4500000 (a) 4500000 ) S 4500000 0 0 4500000\n", Tid{}, ids, {}) ==
        fmt::format("{0} (a) 4500000 ) S {0} 0 0 4500000\n", ids.newest()));
}

}  // namespace
}  // namespace tally::replay
