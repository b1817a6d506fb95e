// A row of the table of system calls, which is all that the scheduler, the pinning, the recorder and the replayer know
// of any call. Rows are plain constants. rows.h has the shorthand in which they are written.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>

namespace tally::replay {

// A member of a structure that holds a process id, as an int, or a date, as a time_t.
struct Field {
  enum Kind : uint8_t { given_id, returned_id, returned_date };

  Kind kind;
  uint16_t offset;
};

enum class Role : uint8_t {
  value,
  operation,  // chooses among rows with the same number; `size` is the mask of the bits that count
  descriptor,
  changed_descriptor,  // the call changes the content of that file
  path,                // relative to the argument before it, if that is a descriptor
  changed_path,
  file_offset,
  file_size,
  id,        // of a process or thread or, negated, of a group
  clock_id,  // which can hold the id of a process or thread
  signal,
  message_flags,
  timeout,
  time_left,     // where an interrupted sleep says how much of it remained
  cleared_tid,   // the word to clear when the thread exits
  segment_base,  // the operation says which
};

// How much memory an argument points to. `size` and `count` are those of the Argument.
enum class Extent : uint8_t {
  none,
  fixed,        // `size` bytes
  string,       // up to a NUL
  by_argument,  // elements of `size` bytes, as many as argument `count` says
  by_result,    // likewise, of which the result says how many were used
  by_length,    // argument `count` points to a socklen_t
  bits,         // as many bits as argument `count` says, in whole words
  pages,        // a byte for each page of the length in argument `count`
  iovecs,       // an array of struct iovec, with its length in argument `count`; the result says how much was used
  message,      // a struct msghdr and all that it points to
  messages,     // an array of struct mmsghdr, with its length in argument `count`
  spawn,        // the pidfd that the flags of clone or clone3 ask for
  iovec,        // one struct iovec, and its buffer
  interfaces,   // a struct ifconf, and its buffer
  indirect,     // the buffer to which its first word points; the result says how much was used
  at_most,      // `size` bytes, of which the later ones need not be the call's, or be mapped
  guessed,      // of an operation that has no row: a page or more there, and a page wherever its first words point
};

// What memory holds, where pinning it takes more than a list of fields.
enum class Content : uint8_t {
  plain,
  random,
  signal_info,
  resource_usage,
  stat,
  statx,
  system_info,
  clock_status,   // struct timex
  timeval_stamp,  // when a packet came
  timespec_stamp,
  cpu_number,
  link,           // a path, which can name a process in /proc
  directory,      // struct linux_dirent64
  old_directory,  // struct linux_dirent
};

enum class TimeoutForm : uint8_t {
  milliseconds,
  timespec,
  timeval,
  date,             // a timespec on CLOCK_REALTIME
  futex_deadline,   // a timespec on the clock that the futex operation names
  clock_nanosleep,  // a duration or a deadline, by the first two arguments
};

struct Argument {
  Role role = Role::value;
  Extent extent = Extent::none;
  bool is_read = false;  // by the kernel
  bool is_written = false;
  uint8_t count = 0;
  uint8_t header = 0;  // bytes before the elements
  uint32_t size = 0;
  Content content = Content::plain;
  TimeoutForm timeout = TimeoutForm::timespec;
  std::span<const Field> fields = {};
};

enum class Action : uint8_t {
  other,
  reads,       // from the descriptor in the first argument to the memory in the second
  writes,      // the other way
  splices,     // between descriptors. The kernel gives up if a signal is pending, even though it could finish
  sends_many,  // of the messages, only the lengths are written
  opens,
  spawns,
  execs,
  exits,
  signals,
  maps,  // can add memory to the address space
};

enum class Blocking : uint8_t {
  none,        // it runs to its end while the other threads stand still
  descriptor,  // `kernel` or `none`, by the kind of file in its first argument
  kernel,      // only trying it shows whether it can finish
  child,       // likewise, but only a death or a signal can change the answer
  sleep,
  futex,
  unavailable,  // its wait cannot be scheduled, so it fails with ENOSYS as on an older kernel
};

// What a recording and a replay do with the call. What it does to code and mappings is in pmu/tracing/code_changes.h.
enum class Replaying : uint8_t {
  emulated,  // a replay skips it, and writes the recorded result and memory
  executed,  // it changes the process itself, so a replay makes it as it is
  // A replay makes these so that they choose the recorded address.
  mmap,
  mremap,
  brk,
  shmat,
  shmdt,
  sigreturn,
  guessed,      // emulated, but what it writes is not known for sure, so the recording is tried before it is kept
  declined,     // it fails with `error` while recording, so that the program does the same by other means
  if_it_fails,  // it can be recorded only if it does nothing
};

// What the call tells the program that can differ from run to run.
enum class Input : uint8_t {
  none,
  clock,
  resource_usage,
  timer,
  random_bytes,
  ids,
  current_cpu,
  order_of_threads,
  number_of_cpus,
  size_of_memory,
  // --deterministic cannot pin those from here on.
  asynchronous_io,
  file_changes,
  peer,
};

enum class Returns : uint8_t {
  value,
  clock_state,  // whether the clock is synchronised
  id,
  id_or_group,  // the id of a group is negated, and so can look like an error
};

struct Traits {
  Action action = Action::other;
  Blocking blocking = Blocking::none;
  Replaying replaying = Replaying::emulated;
  Input input = Input::none;
  Returns returns = Returns::value;
  // Any call can have written before it fails with EFAULT. These can with other errors too.
  bool writes_on_failure = false;
  int error = 0;  // when it is declined, or its timeout expires
};

struct Operation {
  uint64_t code;  // of two arguments, the first is in the upper half
  const char* name;
};

// A call that is many under one number has a row with no operation, which marks the arguments that choose one. It
// stands for the operations that have no row.
struct SyscallKey {
  constexpr SyscallKey(long call_number) : number(call_number) {}
  constexpr SyscallKey(long call_number, Operation chosen)
      : number(call_number), operation(chosen.code), operation_name(chosen.name) {}

  long number;
  std::optional<uint64_t> operation;
  const char* operation_name = nullptr;
};

struct Syscall {
  SyscallKey key;
  std::array<Argument, 6> arguments = {};
  Traits traits = {};

  // The index of the first argument with that role.
  constexpr std::optional<size_t> find(Role role) const {
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (arguments[i].role == role) return i;
    }
    return std::nullopt;
  }
};

// Stands for the number of a call that the program's own sandbox keeps from the kernel. Its row says nothing.
inline constexpr long denied_call = INT64_MIN;

// The whole table, by family.
std::array<std::span<const Syscall>, 6> syscall_families();
// A call that has no row gets one that is declined, as by a kernel that is too old to have it.
const Syscall& find_syscall(long number, const std::array<uint64_t, 6>& arguments);

}  // namespace tally::replay
