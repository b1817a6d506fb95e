#include <mqueue.h>
#include <sys/socket.h>

#include <algorithm>

#include "replay/syscalls/syscalls.h"

namespace tally::replay {
namespace {

void add_message(const process::Memory& memory, Address place, uint64_t size, std::vector<AddressRange>& ranges) {
  const auto header = memory.read_value<msghdr>(place).value_or(msghdr{});
  const auto address = [](const void* pointer) { return Address{reinterpret_cast<uint64_t>(pointer)}; };
  ranges.push_back({place, place + sizeof header});
  ranges.push_back({address(header.msg_name), address(header.msg_name) + header.msg_namelen});
  ranges.push_back({address(header.msg_control), address(header.msg_control) + header.msg_controllen});
  std::ranges::copy(read_iovecs(memory, address(header.msg_iov), header.msg_iovlen, size), std::back_inserter(ranges));
}

bool bytes_received(const Outcome& outcome, std::vector<AddressRange>& ranges) {
  ranges.push_back(buffers_of(outcome.call, outcome.memory, outcome.result).front());
  return true;
}

bool message_received(const Outcome& outcome, std::vector<AddressRange>& ranges) {
  add_message(outcome.memory, outcome.call.pointer(1), outcome.result, ranges);
  return true;
}

bool messages_received(const Outcome& outcome, std::vector<AddressRange>& ranges) {
  for (int64_t i = 0; i < outcome.result; ++i) {
    const Address place = outcome.call.pointer(1) + i * sizeof(mmsghdr);
    add_message(outcome.memory, place, outcome.memory.read_value<mmsghdr>(place).value_or(mmsghdr{}).msg_len, ranges);
  }
  return true;
}

// The text of a System V message follows its type.
bool queued_message(const Outcome& outcome, std::vector<AddressRange>& ranges) {
  ranges.push_back({outcome.call.pointer(1), outcome.call.pointer(1) + sizeof(long) + outcome.result});
  return true;
}

}  // namespace

// clang-format off
std::vector<SyscallRule> socket_syscalls() {
  return {
      {SYS_socket}, {SYS_socketpair, {one<int[2]>(3)}}, {SYS_bind}, {SYS_listen}, {SYS_connect}, {SYS_shutdown},
      {SYS_accept, {with_length(1, 2)}}, {SYS_accept4, {with_length(1, 2)}},
      {SYS_getsockname, {with_length(1, 2)}}, {SYS_getpeername, {with_length(1, 2)}},
      {SYS_getsockopt, {with_length(3, 4)}}, {SYS_setsockopt},
      {SYS_sendto}, {SYS_sendmsg}, {SYS_sendmmsg, {by_result(1, sizeof(mmsghdr))}},
      {SYS_recvfrom, {bytes_received, with_length(4, 5)}}, {SYS_recvmsg, {message_received}},
      {SYS_recvmmsg, {messages_received, by_result(1, sizeof(mmsghdr)), one<timespec>(4)}},
      // Message queues and semaphores.
      {SYS_mq_open}, {SYS_mq_unlink}, {SYS_mq_timedsend}, {SYS_mq_timedreceive, {by_result(1), one<unsigned>(3)}},
      {SYS_mq_getsetattr, {one<mq_attr>(2)}},
      {SYS_msgget}, {SYS_msgsnd}, {SYS_msgrcv, {queued_message}}, {SYS_semget}, {SYS_semop}, {SYS_semtimedop},
  };
}
// clang-format on

}  // namespace tally::replay
