#include <sys/time.h>
#include <sys/times.h>
#include <sys/timex.h>

#include <csignal>

#include "replay/syscalls/rows.h"

namespace tally::replay::rows {
namespace {

constexpr Argument clock_id{Role::clock_id};
constexpr Argument time_left = with_role(Role::time_left, out<timespec>());
constexpr Argument clock_status = out(in<timex>(), Content::clock_status);
using SignalSet = uint64_t;
using KernelSigaction = uint64_t[4];

constexpr Traits reads_clock{.input = Input::clock};
constexpr Traits adjusts_clock{.input = Input::clock, .returns = Returns::clock_state, .writes_on_failure = true};
constexpr Traits uses_timer{.input = Input::timer};
constexpr Traits sleeping{.blocking = Blocking::sleep, .writes_on_failure = true};
constexpr Traits signalling{.action = Action::signals};

// clang-format off
constexpr Syscall time_and_signal_rows[] = {
    // Clocks.
    {SYS_clock_gettime, {clock_id, out<timespec>()}, reads_clock},
    {SYS_clock_getres, {clock_id, out<timespec>()}},
    {SYS_time, {out<time_t>()}, reads_clock},
    {SYS_gettimeofday, {out<timeval>(), out<struct timezone>()}, reads_clock},
    {SYS_times, {out<tms>()}, reads_clock},
    {SYS_clock_settime, {clock_id, in<timespec>()}},
    {SYS_settimeofday, {in<timeval>(), in<struct timezone>()}},
    {SYS_adjtimex, {clock_status}, adjusts_clock},
    {SYS_clock_adjtime, {clock_id, clock_status}, adjusts_clock},
    {SYS_nanosleep, {timeout(), time_left}, sleeping},
    {SYS_clock_nanosleep, {clock_id, value, timeout(TimeoutForm::clock_nanosleep), time_left}, sleeping},

    // Timers.
    {SYS_alarm, {}, uses_timer},
    {SYS_getitimer, {value, out<itimerval>()}, uses_timer},
    {SYS_setitimer, {value, in<itimerval>(), out<itimerval>()}, uses_timer},
    {SYS_timer_create, {clock_id, in<sigevent>(notified_thread), out<int>()}, writes_on_failure},
    {SYS_timer_settime, {value, value, in<itimerspec>(), out<itimerspec>()}, uses_timer},
    {SYS_timer_gettime, {value, out<itimerspec>()}, uses_timer},
    {SYS_timer_getoverrun},
    {SYS_timer_delete},
    {SYS_timerfd_create, {clock_id}},
    {SYS_timerfd_settime, {fd, value, in<itimerspec>(), out<itimerspec>()}, uses_timer},
    {SYS_timerfd_gettime, {fd, out<itimerspec>()}, uses_timer},

    // Signals.
    {SYS_rt_sigaction, {value, in<KernelSigaction>(), out<KernelSigaction>()}},
    {SYS_rt_sigprocmask, {value, in<SignalSet>(), out<SignalSet>()}},
    {SYS_rt_sigpending, {out<SignalSet>()}},
    {SYS_rt_sigtimedwait, {in<SignalSet>(), out<siginfo_t>(Content::signal_info), timeout()},
     {.blocking = Blocking::kernel, .error = EAGAIN}},
    {SYS_rt_sigsuspend, {in<SignalSet>()}, blocks},
    {SYS_rt_sigreturn, {}, {.replaying = Replaying::sigreturn}},
    {SYS_sigaltstack, {in<stack_t>(), out<stack_t>()}},
    {SYS_pause, {}, blocks},
    {SYS_signalfd, {fd, in<SignalSet>()}},
    {SYS_signalfd4, {fd, in<SignalSet>()}},
    {SYS_kill, {id, signal_number}, signalling},
    {SYS_tkill, {id, signal_number}, signalling},
    {SYS_tgkill, {id, id, signal_number}, signalling},
    {SYS_rt_sigqueueinfo, {id, signal_number, in<siginfo_t>()}, signalling},
    {SYS_rt_tgsigqueueinfo, {id, id, signal_number, in<siginfo_t>()}, signalling},
    {SYS_pidfd_send_signal, {fd, signal_number, in<siginfo_t>()}, signalling},
    {SYS_restart_syscall},
};
// clang-format on

}  // namespace

std::span<const Syscall> time_and_signals() { return time_and_signal_rows; }

}  // namespace tally::replay::rows
