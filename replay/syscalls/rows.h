// The shorthand in which the table of system calls is written. A row is {number, {arguments}, {traits}}, and leaves
// out the plain values at the end of its arguments. Numbers in brackets are the indices of other arguments.
#pragma once

#include <sys/syscall.h>

#include <cerrno>

#include "replay/syscalls/syscall.h"

// An operation, with the name of its constant.
#define NAMED(code) (::tally::replay::Operation{static_cast<uint32_t>(code), #code})

namespace tally::replay::rows {

// Calls that are newer than Debian 12's headers.
namespace newer {
enum : long {
  cachestat = 451,
  fchmodat2,
  map_shadow_stack,
  futex_wake,
  futex_wait,
  futex_requeue,
  statmount,
  listmount,
  lsm_get_self_attr,
  lsm_set_self_attr,
  lsm_list_modules,
  mseal,
  setxattrat,
  getxattrat,
  listxattrat,
  removexattrat,
  open_tree_attr,
  file_getattr,
  file_setattr,
};
}  // namespace newer

inline constexpr Argument value;
inline constexpr Argument fd{Role::descriptor};
inline constexpr Argument changed_fd{Role::changed_descriptor};
inline constexpr Argument path{Role::path, Extent::string, true};
inline constexpr Argument text{Role::value, Extent::string, true};
inline constexpr Argument id{Role::id};
inline constexpr Argument signal_number{Role::signal};

constexpr Argument operation(uint32_t mask = UINT32_MAX) { return {.role = Role::operation, .size = mask}; }

// Amounts of memory.
constexpr Argument bytes(uint32_t size) { return {.extent = Extent::fixed, .size = size}; }
constexpr Argument at_most(uint32_t size) { return {.extent = Extent::at_most, .size = size}; }
constexpr Argument sized(Extent extent, uint8_t count = 0, uint32_t element = 1) {
  return {.extent = extent, .count = count, .size = element};
}
constexpr Argument by_argument(uint8_t count, uint32_t element = 1) {
  return sized(Extent::by_argument, count, element);
}
constexpr Argument by_result(uint8_t capacity, uint32_t element = 1) {
  return sized(Extent::by_result, capacity, element);
}

// The kernel reads it, writes it, or both.
constexpr Argument in(Argument memory, std::span<const Field> fields = {}) {
  memory.is_read = true;
  memory.fields = fields;
  return memory;
}
constexpr Argument out(Argument memory, Content content = Content::plain) {
  memory.is_written = true;
  memory.content = content;
  return memory;
}
constexpr Argument out(Argument memory, std::span<const Field> fields) {
  memory.fields = fields;
  return out(memory);
}
constexpr Argument in_out(Argument memory, std::span<const Field> fields = {}) { return out(in(memory, fields)); }

// The same for one object.
template <typename T>
constexpr Argument in(std::span<const Field> fields = {}) {
  return in(bytes(sizeof(T)), fields);
}
template <typename T>
constexpr Argument out(Content content = Content::plain) {
  return out(bytes(sizeof(T)), content);
}
template <typename T>
constexpr Argument out(std::span<const Field> fields) {
  return out(bytes(sizeof(T)), fields);
}
template <typename T>
constexpr Argument in_out(std::span<const Field> fields = {}) {
  return in_out(bytes(sizeof(T)), fields);
}

constexpr Argument with_role(Role role, Argument memory) {
  memory.role = role;
  return memory;
}

// With out() around it, the kernel puts the remaining time there.
constexpr Argument timeout(TimeoutForm form = TimeoutForm::timespec) {
  Argument argument = form == TimeoutForm::milliseconds ? value : in<int64_t[2]>();
  argument.timeout = form;
  return with_role(Role::timeout, argument);
}

inline constexpr std::array given_id = {Field{Field::given_id, 0}};
inline constexpr std::array returned_id = {Field{Field::returned_id, 0}};
// The thread that a struct sigevent names follows its value, its signal and its kind.
inline constexpr std::array notified_thread = {Field{Field::given_id, 16}};

inline constexpr Argument guessed = out(sized(Extent::guessed));

inline constexpr Traits blocks{.blocking = Blocking::kernel};
inline constexpr Traits reading{.action = Action::reads, .blocking = Blocking::descriptor};
inline constexpr Traits writing{.action = Action::writes, .blocking = Blocking::descriptor};
inline constexpr Traits writes_on_failure{.writes_on_failure = true};
inline constexpr Traits executed{.replaying = Replaying::executed};
inline constexpr Traits if_it_fails{.replaying = Replaying::if_it_fails};
inline constexpr Traits guessing{.replaying = Replaying::guessed, .writes_on_failure = true};
constexpr Traits declined(int error) { return {.replaying = Replaying::declined, .error = error}; }

std::span<const Syscall> files();
std::span<const Syscall> controls();
std::span<const Syscall> communication();
std::span<const Syscall> processes();
std::span<const Syscall> time_and_signals();
std::span<const Syscall> administration();

}  // namespace tally::replay::rows
