// Sockets, message queues, semaphores and System V shared memory.
#include <linux/filter.h>
#include <mqueue.h>
#include <netinet/in.h>
#include <sys/msg.h>
#include <sys/sem.h>
#include <sys/shm.h>
#include <sys/socket.h>

#include <csignal>

#include "replay/syscalls/rows.h"

namespace tally::replay::rows {
namespace {

constexpr uint32_t most_semaphores = 32'000;  // in a set: the kernel's SEMMSL

constexpr Argument socket_length = in_out<socklen_t>();
constexpr Argument message_flags{Role::message_flags};
constexpr Argument one_message = sized(Extent::message);
constexpr Argument many_messages = in_out(sized(Extent::messages, 2));
// The text of a System V message follows its type.
constexpr Argument queued_message(Extent extent) {
  return {.extent = extent, .count = 2, .header = sizeof(long), .size = 1};
}
constexpr Argument socket_address(uint8_t length) { return out(sized(Extent::by_length, length)); }

constexpr std::array semaphore_fields = {Field{Field::returned_date, offsetof(semid_ds, sem_otime)},
                                         Field{Field::returned_date, offsetof(semid_ds, sem_ctime)}};
constexpr std::array queue_fields = {Field{Field::returned_date, offsetof(msqid_ds, msg_stime)},
                                     Field{Field::returned_date, offsetof(msqid_ds, msg_rtime)},
                                     Field{Field::returned_date, offsetof(msqid_ds, msg_ctime)},
                                     Field{Field::returned_id, offsetof(msqid_ds, msg_lspid)},
                                     Field{Field::returned_id, offsetof(msqid_ds, msg_lrpid)}};
constexpr std::array segment_fields = {Field{Field::returned_date, offsetof(shmid_ds, shm_atime)},
                                       Field{Field::returned_date, offsetof(shmid_ds, shm_dtime)},
                                       Field{Field::returned_date, offsetof(shmid_ds, shm_ctime)},
                                       Field{Field::returned_id, offsetof(shmid_ds, shm_cpid)},
                                       Field{Field::returned_id, offsetof(shmid_ds, shm_lpid)}};

constexpr Syscall semctl_row(Operation code, Argument argument = {}, Traits traits = {}) {
  return {{SYS_semctl, code}, {value, value, operation(), argument}, traits};
}
// For msgctl and shmctl.
constexpr Syscall ipc_control_row(long number, Operation code, Argument argument = {}) {
  return {{number, code}, {value, operation(), argument}};
}

// A firewall's new table points to where the kernel is to put the counters of the old one.
constexpr Syscall table_replacement_row(uint64_t level, uint32_t option, const char* name) {
  return {{SYS_setsockopt, {level << 32 | option, name}}, {fd, operation(), operation(), guessed}, guessing};
}

constexpr Traits meeting_peer{.blocking = Blocking::kernel, .input = Input::peer};
constexpr Traits until_date{.blocking = Blocking::kernel, .error = ETIMEDOUT};

// clang-format off
constexpr Syscall communication_rows[] = {
    // Sockets.
    {SYS_socket},
    {SYS_socketpair, {value, value, value, out<int[2]>()}, writes_on_failure},
    {SYS_bind, {fd, in(by_argument(2))}},
    {SYS_listen, {fd}},
    {SYS_connect, {fd, in(by_argument(2))}, meeting_peer},
    {SYS_shutdown, {fd}},
    {SYS_accept, {fd, socket_address(2), socket_length}, meeting_peer},
    {SYS_accept4, {fd, socket_address(2), socket_length}, meeting_peer},
    {SYS_getsockname, {fd, socket_address(2), socket_length}},
    {SYS_getpeername, {fd, socket_address(2), socket_length}},
    {SYS_getsockopt, {fd, operation(), operation(), out(sized(Extent::by_length, 4)), socket_length}, writes_on_failure},
    {{SYS_getsockopt, {uint64_t{SOL_SOCKET} << 32 | SO_PEERCRED, "SO_PEERCRED"}},
     {fd, operation(), operation(), out(sized(Extent::by_length, 4), returned_id), socket_length}},
    {{SYS_getsockopt, {uint64_t{SOL_SOCKET} << 32 | SO_GET_FILTER, "SO_GET_FILTER"}},
     {fd, operation(), operation(), out(sized(Extent::by_length, 4, sizeof(sock_filter))), socket_length}},
    {SYS_setsockopt, {fd, operation(), operation(), in(by_argument(4))}},
    table_replacement_row(SOL_IP, 64, "IPT_SO_SET_REPLACE"),
    table_replacement_row(SOL_IPV6, 64, "IP6T_SO_SET_REPLACE"),
    table_replacement_row(SOL_IP, 96, "ARPT_SO_SET_REPLACE"),
    table_replacement_row(SOL_IP, 128, "EBT_SO_SET_ENTRIES"),
    {SYS_sendto, {changed_fd, in(by_result(2)), value, message_flags, in(by_argument(5))}, writing},
    {SYS_sendmsg, {changed_fd, in(one_message), message_flags}, writing},
    {SYS_sendmmsg, {fd, many_messages, value, message_flags}, {.action = Action::sends_many, .blocking = Blocking::kernel}},
    {SYS_recvfrom, {fd, out(by_result(2)), value, message_flags, socket_address(5), socket_length}, reading},
    {SYS_recvmsg, {fd, out(one_message), message_flags}, reading},
    {SYS_recvmmsg, {fd, many_messages, value, message_flags, in_out<timespec>()}, blocks},

    // POSIX message queues.
    {SYS_mq_open, {text, value, value, in<mq_attr>()}},
    {SYS_mq_unlink, {text}},
    {SYS_mq_timedsend, {fd, in(by_argument(2)), value, value, timeout(TimeoutForm::date)}, until_date},
    {SYS_mq_timedreceive, {fd, out(by_result(2)), value, out<unsigned>(), timeout(TimeoutForm::date)}, until_date},
    {SYS_mq_getsetattr, {fd, in<mq_attr>(), out<mq_attr>()}},
    {SYS_mq_notify, {fd, in<sigevent>(notified_thread)}},

    // System V message queues.
    {SYS_msgget},
    {SYS_msgsnd, {value, in(queued_message(Extent::by_argument))}, blocks},
    {SYS_msgrcv, {value, out(queued_message(Extent::by_result))}, blocks},
    {SYS_msgctl, {value, operation(), guessed}, guessing},
    ipc_control_row(SYS_msgctl, NAMED(IPC_INFO), out<msginfo>()),
    ipc_control_row(SYS_msgctl, NAMED(MSG_INFO), out<msginfo>()),
    ipc_control_row(SYS_msgctl, NAMED(IPC_RMID)),
    ipc_control_row(SYS_msgctl, NAMED(IPC_SET), in<msqid_ds>()),
    ipc_control_row(SYS_msgctl, NAMED(IPC_STAT), out<msqid_ds>(queue_fields)),
    ipc_control_row(SYS_msgctl, NAMED(MSG_STAT), out<msqid_ds>(queue_fields)),
    ipc_control_row(SYS_msgctl, NAMED(MSG_STAT_ANY), out<msqid_ds>(queue_fields)),

    // Semaphores.
    {SYS_semget},
    {SYS_semop, {value, in(by_argument(2, sizeof(sembuf)))}, blocks},
    {SYS_semtimedop, {value, in(by_argument(2, sizeof(sembuf))), value, timeout()},
     {.blocking = Blocking::kernel, .error = EAGAIN}},
    {SYS_semctl, {value, value, operation(), guessed}, guessing},
    semctl_row(NAMED(IPC_INFO), out<seminfo>()),
    semctl_row(NAMED(SEM_INFO), out<seminfo>()),
    semctl_row(NAMED(IPC_RMID)),
    semctl_row(NAMED(IPC_SET), in<semid_ds>()),
    semctl_row(NAMED(IPC_STAT), out<semid_ds>(semaphore_fields)),
    semctl_row(NAMED(SEM_STAT), out<semid_ds>(semaphore_fields)),
    semctl_row(NAMED(SEM_STAT_ANY), out<semid_ds>(semaphore_fields)),
    semctl_row(NAMED(GETPID), value, {.returns = Returns::id}),
    semctl_row(NAMED(GETVAL)),
    semctl_row(NAMED(SETVAL)),
    semctl_row(NAMED(GETNCNT)),
    semctl_row(NAMED(GETZCNT)),
    semctl_row(NAMED(GETALL), out(at_most(most_semaphores * sizeof(uint16_t)))),
    semctl_row(NAMED(SETALL)),

    // Shared memory.
    {SYS_shmget},
    {SYS_shmat, {}, {.action = Action::maps, .replaying = Replaying::shmat}},
    {SYS_shmdt, {}, {.replaying = Replaying::shmdt}},
    {SYS_shmctl, {value, operation(), guessed}, guessing},
    ipc_control_row(SYS_shmctl, NAMED(IPC_INFO), out<shminfo>()),
    ipc_control_row(SYS_shmctl, NAMED(SHM_INFO), out<shm_info>()),
    ipc_control_row(SYS_shmctl, NAMED(SHM_LOCK)),
    ipc_control_row(SYS_shmctl, NAMED(SHM_UNLOCK)),
    ipc_control_row(SYS_shmctl, NAMED(IPC_RMID)),
    ipc_control_row(SYS_shmctl, NAMED(IPC_SET), in<shmid_ds>()),
    ipc_control_row(SYS_shmctl, NAMED(IPC_STAT), out<shmid_ds>(segment_fields)),
    ipc_control_row(SYS_shmctl, NAMED(SHM_STAT), out<shmid_ds>(segment_fields)),
    ipc_control_row(SYS_shmctl, NAMED(SHM_STAT_ANY), out<shmid_ds>(segment_fields)),
};
// clang-format on

}  // namespace

std::span<const Syscall> communication() { return communication_rows; }

}  // namespace tally::replay::rows
