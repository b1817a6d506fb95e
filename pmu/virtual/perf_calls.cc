#include "pmu/virtual/perf_calls.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include <algorithm>
#include <bit>

#include "core/process/descriptors.h"
#include "core/process/proc_file.h"
#include "core/process/syscall_result.h"
#include "pmu/translate/supervisor/address_space.h"

namespace tally::pmu::vpmu {
namespace {

// The first argument of each is a descriptor.
constexpr std::array<long, 4> descriptor_calls = {SYS_read, SYS_readv, SYS_ioctl, SYS_fcntl};
constexpr std::array<long, 2> poll_calls = {SYS_poll, SYS_ppoll};
constexpr std::array<long, 5> other_waits = {SYS_select, SYS_pselect6, SYS_epoll_wait, SYS_epoll_pwait,
                                             SYS_epoll_pwait2};
constexpr std::array<long, 2> receiving_calls = {SYS_recvmsg, SYS_pidfd_getfd};

bool is_among(std::span<const long> numbers, long number) { return std::ranges::count(numbers, number) != 0; }

}  // namespace

std::vector<process::SeccompRule> PerfCalls::syscalls() const { return {{SYS_perf_event_open}, {SYS_prctl}}; }

bool PerfCalls::sees_every_call(const GuestThread& thread) const {
  const sim::Model& model = pmu_.model();
  return (!model.miscounts.empty() || model.counter.interrupt_waits_for_kernel ||
          model.counter.drops_interrupt_in_kernel || model.counter.lose_interrupt_one_in != 0) &&
         pmu_.has_counters(thread);
}

bool PerfCalls::wants_all(InterceptedThread& thread) const {
  if (pmu_.events().empty()) return false;
  GuestThread& guest = GuestThread::of(thread);
  if (stopper_.awaits(thread) || sees_every_call(guest)) return true;
  const long number = thread.task().registers().syscall_number();
  if (number == SYS_sched_setaffinity || is_among(receiving_calls, number)) return true;
  if ((number == SYS_mmap || number == SYS_mprotect) && pmu_.follows_mappings(guest)) return true;
  return threads_.at(&guest).has_events && (number == SYS_mmap || is_among(descriptor_calls, number) ||
                                            is_among(poll_calls, number) || is_among(other_waits, number));
}

void PerfCalls::watch_descriptors(GuestThread& thread) {
  if (!thread.has_space()) return;
  translate::AddressSpace& space = thread.space();
  for (GuestThread* sharer : space.threads()) threads_.at(sharer).has_events = true;
  space.watch_syscall(SYS_mmap);
  for (const std::span<const long> numbers :
       std::initializer_list<std::span<const long>>{descriptor_calls, poll_calls, other_waits}) {
    for (const long number : numbers) space.watch_syscall(number);
  }
  // Any process may be sent the descriptor.
  for (const auto& [other, state] : threads_) {
    if (!other->has_space()) continue;
    for (const long number : receiving_calls) other->space().watch_syscall(number);
    if (sees_every_call(*other)) other->show_all_syscalls();
  }
}

void PerfCalls::look_for_descriptors(GuestThread& thread) {
  if (pmu_.events().empty() || threads_.at(&thread).has_events) return;
  const auto is_event = [&](int descriptor) { return opener_.event_at(thread, descriptor) != nullptr; };
  if (std::ranges::any_of(process::list_proc_folder(thread.task().tid(), "fd"), is_event)) watch_descriptors(thread);
}

void PerfCalls::note_occasions(GuestThread& thread, long number) {
  pmu_.update(thread);
  if (!thread.is_traced()) pmu_.undergo(thread, sim::Occasion::system_call);
  if (number == SYS_nanosleep || number == SYS_clock_nanosleep) pmu_.undergo(thread, sim::Occasion::sleep);
  if (number == SYS_sched_setaffinity) pmu_.undergo(thread, sim::Occasion::migration);
  pmu_.schedule(thread);
}

Verdict PerfCalls::entered(InterceptedThread& intercepted, Syscall& call) {
  GuestThread& thread = GuestThread::of(intercepted);
  // The call may block, and others must not wait for that.
  stopper_.retry();
  if (call.number == SYS_perf_event_open) return opener_.entered(thread, call);
  if (call.number == SYS_prctl) {
    const auto option = static_cast<int>(call.arguments[0]);
    if (option == PR_TASK_PERF_EVENTS_ENABLE || option == PR_TASK_PERF_EVENTS_DISABLE) {
      controls_.enable_own(thread, option == PR_TASK_PERF_EVENTS_ENABLE);
      return {};
    }
  }
  if (threads_.at(&thread).has_events) {
    if (call.number == SYS_mmap) return begin_mapping(thread, call);
    if (is_among(other_waits, call.number)) begin_wait(thread);
    if (is_among(descriptor_calls, call.number)) {
      if (const Verdict verdict = on_descriptor(thread, call); verdict.kind != Verdict::pass) return verdict;
    }
  }
  if (sees_every_call(thread)) note_occasions(thread, call.number);
  return {};
}

Verdict PerfCalls::on_descriptor(GuestThread& thread, Syscall& call) {
  const auto& arguments = call.arguments;
  PerfEvent* event = opener_.event_at(thread, static_cast<int>(arguments[0]));
  // A group must not show a member that has been closed.
  if (event != nullptr && (!event->is_leader() || !event->members.empty())) {
    pmu_.remove_closed();
    event = opener_.event_at(thread, static_cast<int>(arguments[0]));
  }
  if (event == nullptr) {
    if (call.number == SYS_ioctl && static_cast<uint32_t>(arguments[1]) == PERF_EVENT_IOC_SET_OUTPUT &&
        opener_.event_at(thread, static_cast<int>(arguments[2])) != nullptr) {
      pmu_.note("the program asked for one ring for virtual events and the kernel's; sample them in separate runs");
    }
    return {};
  }
  switch (call.number) {
    case SYS_read: return controls_.read(thread, *event, {arguments[1]}, arguments[2]);
    case SYS_readv: {
      const std::optional<iovec> first = thread.task().memory().read_value<iovec>({arguments[1]});
      if (!first || arguments[2] == 0) return Verdict::answer_with(first ? 0 : -EFAULT);
      return controls_.read(thread, *event, {reinterpret_cast<uint64_t>(first->iov_base)}, first->iov_len);
    }
    case SYS_ioctl: return controls_.ioctl(thread, *event, static_cast<uint32_t>(arguments[1]), arguments[2]);
    default:
      if (static_cast<int>(arguments[1]) == F_SETFL) event->is_async = (arguments[2] & O_ASYNC) != 0;
      return {};
  }
}

// The kernel finds the address, for anonymous memory. The ring then takes its place.
Verdict PerfCalls::begin_mapping(GuestThread& thread, Syscall& call) {
  auto& [address, length, protection, flags, descriptor, offset] = call.arguments;
  PerfEvent* const event =
      (flags & MAP_ANONYMOUS) != 0 ? nullptr : opener_.event_at(thread, static_cast<int>(descriptor));
  if (event == nullptr || event->kernel_event || !pmu_.can_sample()) return {};
  const uint64_t size = align_up(length, page_size());
  const uint64_t data_pages = size / page_size() - 1;
  const bool has_ring = event->ring && (event->ring_owner != event || event->is_mapped());
  if ((flags & MAP_SHARED) == 0 || offset != 0 || size == 0 || (data_pages != 0 && !std::has_single_bit(data_pages)) ||
      (event->attr.inherit && event->cpu == -1) || (has_ring && event->ring->size() != size)) {
    return Verdict::answer_with(-EINVAL);
  }
  if (!has_ring) {
    event->ring = nullptr;
    event->ring_owner = nullptr;
  }
  threads_.at(&thread).mapping = event->id;
  flags = (flags & ~uint64_t{MAP_TYPE}) | MAP_PRIVATE | MAP_ANONYMOUS;
  descriptor = ~uint64_t{0};
  return {};
}

int64_t PerfCalls::finish_mapping(GuestThread& thread, const Syscall& call, int64_t address) {
  const auto found = std::ranges::find(pmu_.events(), std::exchange(threads_.at(&thread).mapping, 0), &PerfEvent::id);
  if (process::is_failure(address) || found == pmu_.events().end()) return address;
  PerfEvent& event = **found;
  translate::Supervisor& supervisor = thread.supervisor();
  const auto start = static_cast<uint64_t>(address);
  const uint64_t size = align_up(call.arguments[1], page_size());
  const uint64_t protection = call.arguments[2];

  const std::string name = event.ring ? fmt::format("/proc/{}/fd/{}", ::getpid(), event.ring->file()) : "perf_event";
  const uint64_t text = thread.area().stash(as_bytes({name.c_str(), name.size() + 1})).value;
  const int64_t file = event.ring ? supervisor.call(thread, SYS_open, {text, O_RDWR | O_CLOEXEC})
                                  : supervisor.call(thread, SYS_memfd_create, {text, MFD_CLOEXEC});
  Fd ours(::open(process::descriptor_path(thread.task().tid(), static_cast<int>(file)).c_str(), O_RDWR | O_CLOEXEC));
  if (!ours) {
    supervisor.call(thread, SYS_munmap, {start, size});
    return file < 0 ? file : -ENOMEM;
  }
  supervisor.call(thread, SYS_mmap, {start, size, protection, MAP_SHARED | MAP_FIXED, static_cast<uint64_t>(file), 0});
  supervisor.call(thread, SYS_madvise, {start, size, MADV_DONTFORK});
  supervisor.call(thread, SYS_close, {static_cast<uint64_t>(file)});
  if (event.ring) return address;

  event.ring = std::make_shared<RingWriter>(std::move(ours), size, (protection & PROT_WRITE) == 0, event.attr);
  event.ring_owner = &event;
  event.mapped_by = main_thread(thread.task().pid());
  event.pipe.clear();
  controls_.refresh(event);
  return address;
}

// The kernel's wakeup lasts until one wait has reported it, but which descriptors these waits have reported is not
// known. So it ends once the ring has been read, or after a wait that found it from the start.
void PerfCalls::begin_wait(GuestThread& thread) {
  std::vector<uint64_t>& ready = threads_.at(&thread).ready;
  ready.clear();
  for (const auto& event : pmu_.events()) {
    if (!event->ring || !event->pipe.is_ready()) continue;
    event->ring->is_consumed() ? event->pipe.clear() : ready.push_back(event->id);
  }
}

void PerfCalls::finish_wait(GuestThread& thread) {
  for (const auto& event : pmu_.events()) {
    if (std::ranges::count(threads_.at(&thread).ready, event->id) != 0) event->pipe.clear();
  }
}

void PerfCalls::finish_poll(GuestThread& thread, const Syscall& call) {
  const process::Memory& memory = thread.task().memory();
  std::vector<pollfd> all(static_cast<uint32_t>(call.arguments[1]));
  memory.read({call.arguments[0]}, {reinterpret_cast<uint8_t*>(all.data()), all.size() * sizeof(pollfd)});
  for (size_t i = 0; i < all.size(); ++i) {
    PerfEvent* const event = all[i].revents != 0 ? opener_.event_at(thread, all[i].fd) : nullptr;
    if (event == nullptr || event->kernel_event) continue;
    if (event->ring) event->pipe.clear();
    if (event->ring && !event->counters.empty()) continue;
    all[i].revents = POLLHUP;
    memory.write_value(Address{call.arguments[0]} + i * sizeof(pollfd), all[i]);
  }
}

int64_t PerfCalls::exited(InterceptedThread& intercepted, const Syscall& call, int64_t result) {
  GuestThread& thread = GuestThread::of(intercepted);
  const auto& arguments = call.arguments;
  if (call.number == SYS_perf_event_open) {
    result = opener_.exited(thread, result);
    if (opener_.event_at(thread, static_cast<int>(result)) != nullptr) watch_descriptors(thread);
    return result;
  }
  if (call.number == SYS_mmap && threads_.at(&thread).mapping != 0) return finish_mapping(thread, call, result);
  if (process::is_failure(result) || pmu_.events().empty()) return result;

  if (call.number == SYS_mmap || call.number == SYS_mprotect) {
    const Address start{call.number == SYS_mmap ? static_cast<uint64_t>(result) : arguments[0]};
    pmu_.write_mappings(thread, {start, start + arguments[1]});
  } else if (call.number == SYS_prctl && static_cast<int>(arguments[0]) == PR_SET_NAME) {
    pmu_.write_records(thread, [](RecordWriter& writer) { writer.name(false); });
  } else if (call.number == SYS_sched_setaffinity && arguments[0] == 0) {
    pmu_.update(thread);
    pmu_.note_moved(thread);
    pmu_.schedule(thread);
  } else if (is_among(receiving_calls, call.number)) {
    look_for_descriptors(thread);
  } else if (result > 0 && is_among(poll_calls, call.number)) {
    finish_poll(thread, call);
  } else if (result > 0 && is_among(other_waits, call.number)) {
    finish_wait(thread);
  }
  return result;
}

bool PerfCalls::is_last_overflow(GuestThread& thread, const siginfo_t& info) {
  const bool is_from_descriptor = info.si_code == POLL_IN && info.si_band == (POLLIN | POLLRDNORM);
  const PerfEvent* const event = is_from_descriptor ? opener_.event_at(thread, info.si_fd) : nullptr;
  return event != nullptr && pmu_.take_last_overflow(*event);
}

void PerfCalls::thread_started(InterceptedThread& thread, InterceptedThread* parent) {
  GuestThread& guest = GuestThread::of(thread);
  threads_[&guest].has_events = parent != nullptr && threads_.at(&GuestThread::of(*parent)).has_events;
  pmu_.directory().add(thread);
  if (parent != nullptr && sees_every_call(GuestThread::of(*parent))) guest.show_all_syscalls();
}

// The first call must stop even where a container's filter denies it.
void PerfCalls::program_loaded(InterceptedThread& intercepted) {
  GuestThread& thread = GuestThread::of(intercepted);
  threads_.at(&thread) = {};
  thread.space().watch_syscall(SYS_perf_event_open);
  if (pmu_.events().empty()) return;
  for (const long number : receiving_calls) thread.space().watch_syscall(number);
  look_for_descriptors(thread);
}

void PerfCalls::thread_ending(InterceptedThread& intercepted) {
  GuestThread& thread = GuestThread::of(intercepted);
  threads_.erase(&thread);
  opener_.forget(thread);
  pmu_.thread_ending(thread);
  stopper_.forget(thread);
}

}  // namespace tally::pmu::vpmu
