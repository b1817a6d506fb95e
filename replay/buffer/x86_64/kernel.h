// The handler's means: system calls, and the program's memory.
//
// A fault makes the call stop, but would reset the program's own handler if it has SIGSEGV blocked. So the handler
// touches only memory that the kernel has just used.
#pragma once

#include <sys/syscall.h>

#include <array>
#include <cerrno>
#include <cstdint>

#include "core/process/syscall_result.h"
#include "replay/buffer/protocol.h"

namespace tally::replay::buffer {

struct RawCall {
  int64_t number;
  std::array<uint64_t, 6> arguments;

  uint64_t operator[](size_t index) const { return arguments[index]; }
  int integer(size_t index) const { return static_cast<int>(arguments[index]); }
  template <typename T>
  T* pointer(size_t index) const {
    return reinterpret_cast<T*>(arguments[index]);
  }
};

// Once the thread has been asked to stop, it makes no call, and returns a result that is_interrupted().
using Kernel = int64_t (*)(const RawCall& call);

inline bool is_interrupted(int64_t result) { return process::awaits_restart(result); }

inline constexpr uint64_t page_bytes = 4096;

// Mappings change only at a stop.
inline bool is_readable(uint64_t address, State& state, Kernel kernel) {
  const uint64_t page = address - address % page_bytes;
  auto& [last, earlier] = state.readable_pages;
  if (page == last || page == earlier) return true;
  // The kernel reads the mask of this call, unless it is null, before it finds that the operation is none.
  if (page == 0 || kernel({SYS_rt_sigprocmask, {UINT32_MAX, page, 0, sizeof(uint64_t)}}) != -EINVAL) return false;
  earlier = last;
  last = page;
  return true;
}

inline uint64_t word_for(const void* pointer) { return reinterpret_cast<uint64_t>(pointer); }

inline void copy_bytes(void* to, const void* from, uint64_t size) {
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

inline bool are_equal(const uint8_t* one, const uint8_t* other, uint64_t size) {
  for (; size >= sizeof(uint64_t); size -= sizeof(uint64_t)) {
    uint64_t first = 0;
    uint64_t second = 0;
    __builtin_memcpy(&first, one + size - sizeof first, sizeof first);
    __builtin_memcpy(&second, other + size - sizeof second, sizeof second);
    if (first != second) return false;
  }
  while (size != 0 && one[size - 1] == other[size - 1]) --size;
  return size == 0;
}

}  // namespace tally::replay::buffer
