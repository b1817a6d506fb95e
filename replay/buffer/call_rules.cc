#include "replay/buffer/call_rules.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <algorithm>
#include <cassert>

#include "replay/syscalls/syscall.h"

namespace tally::replay {
namespace {

using buffer::Method;
using buffer::Output;

struct CallKey {
  constexpr CallKey(long call_number) : number(call_number) {}
  constexpr CallKey(long call_number, uint32_t code) : number(call_number), operation(code) {}

  long number;
  std::optional<uint32_t> operation;
};

struct BufferedCall {
  CallKey key;
  Method method = Method::plain;
  uint8_t nulls = 0;
};

// A call belongs here only if it cannot wait, or its method sees to that, and if the scheduler has no need to see it.
// Those of one number stand together.
// clang-format off
constexpr BufferedCall always_buffered[] = {
    {SYS_open, Method::opens}, {SYS_openat, Method::opens}, {SYS_close, Method::closes},
    {SYS_dup}, {SYS_dup2, Method::replaces}, {SYS_dup3, Method::replaces}, {SYS_pipe}, {SYS_pipe2},
    {{SYS_fcntl, F_DUPFD}}, {{SYS_fcntl, F_DUPFD_CLOEXEC}}, {{SYS_fcntl, F_GETFD}}, {{SYS_fcntl, F_SETFD}},
    {{SYS_fcntl, F_GETFL}}, {{SYS_fcntl, F_SETFL}}, {{SYS_fcntl, F_SETLK}},

    {SYS_read, Method::reads}, {SYS_pread64, Method::reads}, {SYS_readv, Method::reads}, {SYS_preadv, Method::reads},
    {SYS_recvfrom, Method::reads, 1 << 4 | 1 << 5},
    {SYS_write, Method::writes}, {SYS_pwrite64, Method::writes}, {SYS_writev, Method::writes},
    {SYS_pwritev, Method::writes}, {SYS_sendto, Method::writes},
    {SYS_lseek, Method::browses}, {SYS_fadvise64},
    {SYS_poll, Method::polls}, {SYS_epoll_wait, Method::polls}, {SYS_epoll_pwait, Method::polls, 1 << 4},
    {SYS_epoll_ctl},

    {SYS_getdents64, Method::browses}, {SYS_readlink, Method::gives_link}, {SYS_readlinkat, Method::gives_link},
    {SYS_chdir}, {SYS_fchdir}, {SYS_rename}, {SYS_renameat}, {SYS_renameat2}, {SYS_mkdir}, {SYS_mkdirat}, {SYS_rmdir},
    {SYS_link}, {SYS_linkat}, {SYS_unlink}, {SYS_unlinkat},

    {SYS_stat, Method::gives_stat}, {SYS_lstat, Method::gives_stat}, {SYS_fstat, Method::gives_stat},
    {SYS_newfstatat, Method::gives_stat}, {SYS_statx, Method::gives_statx}, {SYS_statfs}, {SYS_fstatfs},
    {SYS_access}, {SYS_faccessat}, {SYS_faccessat2}, {SYS_chmod}, {SYS_fchmod}, {SYS_fchmodat}, {SYS_umask},
    {SYS_utimensat}, {SYS_getxattr}, {SYS_lgetxattr}, {SYS_fgetxattr}, {SYS_listxattr}, {SYS_llistxattr},
    {SYS_flistxattr},

    {SYS_rt_sigaction}, {SYS_rt_sigprocmask}, {SYS_set_robust_list},
    {{SYS_futex, FUTEX_WAKE_PRIVATE}, Method::wakes},
    {SYS_getpid, Method::gives_id}, {SYS_gettid, Method::gives_id}, {SYS_getrandom, Method::gives_random_bytes},
    {SYS_clock_gettime, Method::gives_time}, {SYS_gettimeofday, Method::gives_time}, {SYS_time, Method::gives_time},
};

// The handler does not know how these are pinned.
constexpr BufferedCall buffered_in_recordings[] = {
    {SYS_getuid}, {SYS_geteuid}, {SYS_getgid}, {SYS_getegid}, {SYS_getppid}, {SYS_getpgrp}, {SYS_getcwd}, {SYS_uname},
    {SYS_getrusage}, {SYS_times}, {SYS_clock_getres}, {SYS_getcpu}, {SYS_sysinfo},
    {SYS_chown}, {SYS_fchown}, {SYS_lchown}, {SYS_fchownat}, {SYS_symlink}, {SYS_symlinkat},
    {{SYS_ioctl, TCGETS}}, {{SYS_ioctl, TIOCGWINSZ}}, {{SYS_ioctl, FIONREAD}}, {{SYS_ioctl, FIONBIO}},
    {{SYS_ioctl, FIOCLEX}},
};
// clang-format on

std::optional<Output::Extent> extent_for_handler(const Argument& argument) {
  if (argument.header != 0) return std::nullopt;
  switch (argument.extent) {
    case Extent::fixed: return Output::fixed;
    case Extent::by_argument: return Output::by_argument;
    case Extent::by_result: return Output::by_result;
    case Extent::iovecs: return Output::iovecs;
    default: return std::nullopt;
  }
}

const Syscall& row_of(const CallKey& key) {
  std::array<uint64_t, 6> arguments{};
  arguments.fill(key.operation.value_or(0));
  return find_syscall(key.number, arguments);
}

buffer::Rule rule_from_table(const BufferedCall& call) {
  const Syscall& row = row_of(call.key);
  assert(row.traits.replaying == Replaying::emulated);
  buffer::Rule rule{.number = static_cast<uint16_t>(call.key.number), .method = call.method, .nulls = call.nulls};
  rule.writes_on_failure = row.traits.writes_on_failure;
  rule.has_vectors = row.arguments[1].extent == Extent::iovecs;
  if (call.key.operation) {
    rule.operation_argument = row.find(Role::operation).value() & 7;
    rule.operation = {UINT32_MAX, *call.key.operation};
  }
  size_t outputs = 0;
  for (size_t i = 0; i < row.arguments.size(); ++i) {
    const Argument& argument = row.arguments[i];
    const auto index = static_cast<uint8_t>(i);
    if (argument.role == Role::path) rule.paths |= static_cast<uint8_t>(1U << i);
    if (!argument.is_written || (call.nulls >> i & 1) != 0) continue;
    rule.subject = index;
    rule.outputs.at(outputs++) = {extent_for_handler(argument).value(), static_cast<uint8_t>(argument.count & 7), index,
                                  static_cast<uint16_t>(argument.size)};
  }
  if (call.method == Method::opens) rule.subject = static_cast<uint8_t>(row.find(Role::path).value());
  if (call.method == Method::polls) rule.subject = static_cast<uint8_t>(row.find(Role::timeout).value());
  return rule;
}

// False if the rule cannot say when the call must stop.
bool add_stop(buffer::Rule& rule, std::span<const process::SeccompRule> must_stop) {
  for (const process::SeccompRule& stop : must_stop) {
    if (stop.number != rule.number) continue;
    if (stop.any_bits == 0 || rule.stop.first != 0) return false;
    rule.stop_argument = stop.argument & 7;
    rule.stop = {stop.any_bits, stop.no_bits};
  }
  return true;
}

// The handler pins only what its methods say, whatever the table may come to hold.
bool needs_other_pins(const BufferedCall& call) {
  const Syscall& row = row_of(call.key);
  const auto is_pinned = [](const Argument& argument) {
    return argument.role == Role::id || argument.content != Content::plain || !argument.fields.empty();
  };
  return call.method == Method::plain &&
         (row.traits.input != Input::none || std::ranges::any_of(row.arguments, is_pinned));
}

}  // namespace

bool is_quick_call(long number) {
  const auto is_it = [&](const BufferedCall& call) { return call.key.number == number; };
  return std::ranges::any_of(always_buffered, is_it) || std::ranges::any_of(buffered_in_recordings, is_it);
}

buffer::Rules make_call_rules(buffer::Mode mode, const BufferLimits& limits) {
  std::vector<BufferedCall> calls(std::begin(always_buffered), std::end(always_buffered));
  if (mode == buffer::Mode::recording) std::ranges::copy(buffered_in_recordings, std::back_inserter(calls));
  buffer::Rules table{};
  uint8_t used = 1;
  for (const BufferedCall& call : calls) {
    buffer::Rule rule = rule_from_table(call);
    if (!add_stop(rule, limits.must_stop) || (mode == buffer::Mode::pinning && needs_other_pins(call))) continue;
    if (table.first.at(rule.number) == 0) table.first.at(rule.number) = used;
    table.rules.at(used++) = rule;
  }
  // A search ends at a rule of another number.
  table.rules.at(used).number = UINT16_MAX;
  std::string paths;
  for (const std::string& path : limits.special_paths) paths.append(path).push_back('\0');
  assert(paths.size() < table.special_paths.size());
  std::ranges::copy(paths, table.special_paths.begin());
  return table;
}

}  // namespace tally::replay
