#include "replay/syscalls/call.h"

#include <sched.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>

#include "replay/x86_64/registers.h"

namespace tally::replay {

Call Call::of(const process::Registers& registers) {
  Call call{registers.syscall_number()};
  for (size_t i = 0; i < call.arguments.size(); ++i) call.arguments[i] = registers.syscall_argument(i);
  return call;
}

void Call::store(process::Registers& registers) const {
  set_syscall_number(registers, number);
  for (size_t i = 0; i < arguments.size(); ++i) registers.set_syscall_argument(i, arguments[i]);
}

bool Call::spawns() const {
  return number == SYS_clone || number == SYS_clone3 || number == SYS_fork || number == SYS_vfork;
}

bool Call::reads() const {
  constexpr std::array numbers = {SYS_read, SYS_pread64, SYS_readv, SYS_preadv, SYS_preadv2, SYS_recvfrom, SYS_recvmsg};
  return std::ranges::count(numbers, number) != 0;
}

bool Call::writes() const {
  constexpr std::array numbers = {SYS_write,    SYS_pwrite64, SYS_writev, SYS_pwritev,
                                  SYS_pwritev2, SYS_sendto,   SYS_sendmsg};
  return std::ranges::count(numbers, number) != 0;
}

std::vector<AddressRange> buffers_of(const Call& call, const process::Memory& memory, uint64_t limit) {
  switch (call.number) {
    case SYS_readv:
    case SYS_preadv:
    case SYS_preadv2:
    case SYS_writev:
    case SYS_pwritev:
    case SYS_pwritev2: return read_iovecs(memory, call.pointer(1), call[2], limit);
    case SYS_recvmsg:
    case SYS_sendmsg: {
      const auto header = memory.read_value<msghdr>(call.pointer(1)).value_or(msghdr{});
      return read_iovecs(memory, {reinterpret_cast<uint64_t>(header.msg_iov)}, header.msg_iovlen, limit);
    }
    default: return {{call.pointer(1), call.pointer(1) + std::min(call[2], limit)}};
  }
}

SpawnWords spawn_words(const Call& call, const process::Memory& memory) {
  struct Request {
    uint64_t flags, descriptor, child_tid, parent_tid;
  } request{};
  if (call.number == SYS_clone) request = {call[0], call[2], call[3], call[2]};
  if (call.number == SYS_clone3) request = memory.read_value<Request>(call.pointer(0)).value_or(Request{});
  const auto if_set = [&](uint64_t flag, uint64_t address) {
    return Address{(request.flags & flag) != 0 ? address : 0};
  };
  return {if_set(CLONE_PARENT_SETTID, request.parent_tid), if_set(CLONE_CHILD_SETTID, request.child_tid),
          if_set(CLONE_PIDFD, request.descriptor), if_set(CLONE_CHILD_CLEARTID, request.child_tid)};
}

std::string written_by(const Call& call, const process::Memory& memory, uint64_t size) {
  std::string bytes;
  for (const AddressRange& buffer : buffers_of(call, memory, size)) bytes += read_range(memory, buffer);
  return bytes;
}

}  // namespace tally::replay
