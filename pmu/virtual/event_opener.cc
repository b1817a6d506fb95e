#include "pmu/virtual/event_opener.h"

#include <fcntl.h>
#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include <algorithm>

#include "core/files.h"
#include "core/process/descriptors.h"
#include "core/process/status.h"
#include "pmu/translate/code/thread_area.h"
#include "pmu/virtual/attributes.h"

namespace tally::pmu::vpmu {
namespace {

// Our own descriptor for one of the kernel's events in the program; empty if that is something else.
Fd borrow_kernel_event(const process::Task& task, int descriptor) {
  if (link_target(process::descriptor_path(task.tid(), descriptor)) != "anon_inode:[perf_event]") return {};
  const Fd process(static_cast<int>(::syscall(SYS_pidfd_open, raw(task.pid()), 0)));
  return Fd(static_cast<int>(::syscall(SYS_pidfd_getfd, process.get(), descriptor, 0)));
}

uint64_t kernel_id_of(const Fd& event) {
  uint64_t id = 0;
  return event && ::ioctl(event.get(), PERF_EVENT_IOC_ID, &id) == 0 ? id : 0;
}

// Whether this host would give the event to the program, which would then count translated code.
bool opens_really(perf_event_attr attr) {
  attr.disabled = true;
  attr.size = sizeof attr;
  return static_cast<bool>(Fd(static_cast<int>(::syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0))));
}

// The kernel would count these wrongly, since the program's own code never runs. Empty for any other event.
std::string_view unfit_for_kernel(const perf_event_attr& attr) {
  if (attr.type == PERF_TYPE_BREAKPOINT) return attr.bp_type == HW_BREAKPOINT_X ? "a breakpoint on execution" : "";
  if (attr.type < PERF_TYPE_MAX) return "";
  const std::vector<host::Pmu> pmus = host::read_pmus();
  const auto pmu = std::ranges::find(pmus, attr.type, &host::Pmu::type);
  if (pmu == pmus.end()) return "";
  return pmu->is_core ? "an event of the host's small cores" : pmu->name == "uprobe" ? "a uprobe" : "";
}

template <typename Value>
Address stash_value(GuestThread& thread, const Value& value) {
  return thread.area().stash({reinterpret_cast<const uint8_t*>(&value), sizeof value});
}

}  // namespace

uint64_t period_for(const perf_event_attr& attr, const Formula& formula, uint64_t asked) {
  if (!attr.freq || asked == 0) return asked;
  constexpr uint64_t instructions_per_second = 1'000'000'000, instructions_per_other_event = 5;
  return instructions_per_second / asked /
         (formula.is_just(events::Portable::instructions) ? 1 : instructions_per_other_event);
}

PerfEvent* EventOpener::event_with_id(uint64_t id) const {
  const auto found = std::ranges::find(pmu_.events(), id, &PerfEvent::id);
  return found == pmu_.events().end() ? nullptr : found->get();
}

PerfEvent* EventOpener::event_at(GuestThread& thread, int descriptor) const {
  if (pmu_.events().empty() || descriptor < 0) return nullptr;
  const std::optional<struct stat> file = process::descriptor_status(thread.task().tid(), descriptor);
  if (!file) return nullptr;
  bool has_kernel_events = false;
  for (const auto& event : pmu_.events()) {
    if (event->pipe && S_ISFIFO(file->st_mode) && event->pipe.inode() == file->st_ino) return event.get();
    has_kernel_events = has_kernel_events || event->kernel_event;
  }
  return has_kernel_events ? event_with_id(kernel_id_of(borrow_kernel_event(thread.task(), descriptor))) : nullptr;
}

// perf has a dummy event write the side records, into the ring of the event that it samples.
bool EventOpener::is_virtual(GuestThread& caller, const Request& request) const {
  const perf_event_attr& attr = request.attr;
  if (is_hardware_event(attr)) return !only_if_real_ || opens_really(attr);
  return attr.type == PERF_TYPE_SOFTWARE && attr.config == PERF_COUNT_SW_DUMMY && request.pid != -1 &&
         std::ranges::any_of(pmu_.events(), [&](const auto& event) {
           return event->opener == caller.number() && event->is_sampling() && !event->ring;
         });
}

void EventOpener::note_refusal(const Request& request, std::string text) {
  request.is_bare() ? pmu_.note_unless_sampled(std::move(text)) : pmu_.note(std::move(text));
}

void EventOpener::note_kernel_event(const Request& request, int64_t result) {
  const perf_event_attr& attr = request.attr;
  // With a bare cpu-clock, perf only tries out the flags of the call.
  const bool is_trial = attr.config == PERF_COUNT_SW_CPU_CLOCK && request.is_bare();
  if (attr.type != PERF_TYPE_SOFTWARE || attr.config == PERF_COUNT_SW_DUMMY || is_trial) return;
  if (result == -EPERM && !only_if_real_) {
    pmu_.note("software events are the kernel's, and it forbids them here; name hardware events only, or give rr -n");
  } else if (result >= 0 && attr.sample_period == 0 && request.target != nullptr) {
    pmu_.note("the program counted software events, such as time or page faults, which include Tally's overhead");
  }
}

int EventOpener::check_event(Request& request) {
  const perf_event_attr& attr = request.attr;
  if (const int error = check_attributes(attr); error != 0) return error;
  if (!is_hardware_event(attr)) return 0;
  if (!cpu_) cpu_ = host::read_cpu().groups.front().id;
  std::optional<Formula> formula = formula_for(attr, *cpu_, pmu_.model());
  const std::optional<Formula> modelled = formula ? std::nullopt : modelled_formula_for(attr, *cpu_);
  if (modelled && pmu_.has_models()) {
    pmu_.note(fmt::format("the program's counts of {} come from a model, and not from this CPU", name_of_event(attr)));
    formula = modelled;
  }
  // rr insists on opening a pinned counter of cycles, but can do without its count. Such an event goes into the error
  // state, as when a PMU has no room for it, and so gives no number.
  request.never_runs = !formula && asks_for_cycles(attr) && attr.pinned && attr.sample_period == 0;
  if (!formula && !request.never_runs) {
    note_refusal(request,
                 fmt::format("the program asked for {}, which the virtual PMU does not have{}", name_of_event(attr),
                             modelled ? "; 'tally run --modelled-events' gives a model's count" : ""));
    return attr.type == PERF_TYPE_HARDWARE && (attr.config & PERF_HW_EVENT_MASK) >= PERF_COUNT_HW_MAX ? EINVAL : ENOENT;
  }
  request.formula = formula.value_or(Formula{});
  if (request.formula.is_speculative) {
    pmu_.note(fmt::format("{} counted the instructions that {} memory, where a real CPU counts dispatched operations",
                          name_of_event(attr), request.formula.is_just(events::Portable::loads) ? "read" : "write"));
  }
  if (attr.sample_period != 0 && !pmu_.can_sample()) {
    pmu_.note("the program asked for overflows of a counter, which it can have only under 'tally run'");
    return EOPNOTSUPP;
  }
  if (attr.precise_ip != 0 && !pmu_.model().precise_samples) return EOPNOTSUPP;
  const uint64_t period = period_for(attr, request.formula, attr.sample_period);
  return period != 0 && period < pmu_.model().counter.minimum_period ? EINVAL : 0;
}

int EventOpener::check_target(GuestThread& caller, Request& request) {
  if (request.cpu < -1 || request.cpu >= ::get_nprocs_conf() || (request.pid == -1 && request.cpu == -1)) return EINVAL;
  if (request.target != nullptr) return may_inspect(caller, *request.target) ? 0 : EACCES;
  const bool is_whole_cpu = request.pid == -1 || (request.flags & PERF_FLAG_PID_CGROUP) != 0;
  if (!is_whole_cpu && (request.pid < 0 || !path_exists(fmt::format("/proc/{}/exe", request.pid)))) return ESRCH;
  // The kernel opens an event for a thread at its last stop. rr asks for one if a new thread is killed before it runs.
  request.is_for_dying_thread = !is_whole_cpu && process::is_our_tracee(Tid{request.pid});
  if (request.is_for_dying_thread) return 0;
  note_refusal(request,
               fmt::format("the program asked to count {}, but the virtual PMU counts only the threads of this run",
                           is_whole_cpu ? "all that runs on a CPU" : "another process"));
  return EACCES;
}

PerfEvent* EventOpener::adopt_leader(GuestThread& caller, int descriptor) {
  const auto known = kernel_events_.find({caller.task().pid(), descriptor});
  if (known == kernel_events_.end() || known->second.group != -1) return nullptr;
  std::unique_ptr<PerfEvent> event = make_event(caller, known->second);
  event->kernel_event = borrow_kernel_event(caller.task(), descriptor);
  event->id = kernel_id_of(event->kernel_event);
  return event->id == 0 ? nullptr : &start(std::move(event), known->second.target);
}

int EventOpener::check_group(GuestThread& caller, Request& request) {
  if (request.group == -1 || (request.flags & PERF_FLAG_FD_NO_GROUP) != 0) return 0;
  PerfEvent* leader = event_at(caller, request.group);
  if (leader == nullptr) leader = adopt_leader(caller, request.group);
  if (leader == nullptr) return borrow_kernel_event(caller.task(), request.group) ? EINVAL : EBADF;
  const perf_event_attr& attr = request.attr;
  const bool has_same_target =
      request.target != nullptr ? leader->target == request.target->number() : request.is_for_dying_thread;
  const bool is_alike = has_same_target && leader->cpu == request.cpu && leader->attr.inherit == attr.inherit;
  if (!leader->is_leader() || !is_alike || attr.pinned || attr.exclusive) return EINVAL;
  if (leader->members.size() + 1 >= pmu_.model().counters) return EINVAL;
  request.leader_id = leader->id;
  return 0;
}

Verdict EventOpener::entered(GuestThread& caller, Syscall& call) {
  if (pmu_.model().open_error != 0) return Verdict::answer_with(-pmu_.model().open_error);
  const auto [attr_address, pid, cpu, group, flags, unused] = call.arguments;
  Request request{
      .pid = static_cast<int>(pid), .cpu = static_cast<int>(cpu), .group = static_cast<int>(group), .flags = flags};
  const int unreadable = read_attributes(caller.task().memory(), {attr_address}, request.attr);
  if (InterceptedThread* const target = request.pid == 0 ? &caller : pmu_.directory().find(request.pid, caller)) {
    if ((flags & PERF_FLAG_PID_CGROUP) == 0) request.target = &GuestThread::of(*target);
  }
  pmu_.remove_closed();
  if (unreadable != 0 && is_hardware_event(request.attr) && !only_if_real_) return Verdict::answer_with(-unreadable);
  if (unreadable != 0) return {};
  request.is_virtual = is_virtual(caller, request);
  if (!request.is_virtual) return pass_to_kernel(caller, call, std::move(request));

  constexpr uint64_t known_flags =
      PERF_FLAG_FD_NO_GROUP | PERF_FLAG_FD_OUTPUT | PERF_FLAG_PID_CGROUP | PERF_FLAG_FD_CLOEXEC;
  int error = (flags & ~known_flags) != 0 ? EINVAL : check_event(request);
  if (error == 0) error = check_target(caller, request);
  if (error == 0) error = check_group(caller, request);
  if (error != 0) return Verdict::answer_with(-error);
  if (is_hardware_event(request.attr) && !request.attr.exclude_kernel) {
    pmu_.note("the program asked to count in the kernel too, but the virtual PMU counts user mode only");
  }
  if (only_if_real_)
    pmu_.note("the program opened hardware counters, and was given Tally's exact counts in their place");
  under_way_[&caller] = std::move(request);
  call = {SYS_pipe2, {caller.area().stash_address().value, (flags & PERF_FLAG_FD_CLOEXEC) != 0 ? O_CLOEXEC : 0U}};
  return {};
}

// A software event that joins a virtual group is opened alone, and started and stopped along with the group.
Verdict EventOpener::pass_to_kernel(GuestThread& caller, Syscall& call, Request request) {
  if (const std::string_view what = unfit_for_kernel(request.attr); !what.empty() && request.target != nullptr) {
    pmu_.note(fmt::format("the program asked for {}, which cannot work in translated code", what));
    return Verdict::answer_with(-EOPNOTSUPP);
  }
  if (request.attr.sample_period != 0 && (request.attr.sample_type & PERF_SAMPLE_IP) != 0 &&
      request.target != nullptr) {
    pmu_.note(
        "the program sampled one of the kernel's events, whose samples have addresses in translated code; "
        "sample instructions:u instead");
  }
  if (event_at(caller, request.group) != nullptr) {
    if (const int error = check_group(caller, request); error != 0) return Verdict::answer_with(-error);
    perf_event_attr alone = request.attr;
    alone.size = sizeof alone;
    alone.disabled = true;
    alone.enable_on_exec = event_with_id(request.leader_id)->attr.enable_on_exec;
    call.arguments[0] = stash_value(caller, alone).value;
    call.arguments[3] = ~uint64_t{0};
  }
  under_way_[&caller] = std::move(request);
  return {};
}

std::unique_ptr<PerfEvent> EventOpener::make_event(GuestThread& caller, const Request& request) {
  auto event = std::make_unique<PerfEvent>();
  event->attr = request.attr;
  event->formula = request.formula;
  event->never_runs = request.never_runs;
  event->cpu = request.cpu;
  event->target = request.target != nullptr ? request.target->number() : SIZE_MAX;
  event->opener = caller.number();
  event->id_depth = pmu_.directory().depth_of(caller);
  if (request.is_virtual) event->period = period_for(request.attr, request.formula, request.attr.sample_period);
  if (PerfEvent* const leader = event_with_id(request.leader_id)) event->leader = leader;
  return event;
}

// A target that is running stops before its next instruction, so the caller need not wait for it.
PerfEvent& EventOpener::start(std::unique_ptr<PerfEvent> event, GuestThread* target) {
  PerfEvent& added = pmu_.add(std::move(event), target);
  if (target == nullptr) return added;
  stopper_.run(nullptr, {target}, [this](const std::vector<GuestThread*>& threads) {
    for (GuestThread* thread : threads) {
      pmu_.update(*thread);
      pmu_.schedule(*thread);
    }
    return 0;
  });
  return added;
}

int64_t EventOpener::exited(GuestThread& caller, int64_t result) {
  const auto entry = under_way_.extract(&caller);
  if (!entry) return result;
  const Request& request = entry.mapped();
  if (!request.is_virtual) note_kernel_event(request, result);
  if (result < 0) return result;
  if (request.attr.sample_period != 0) pmu_.note_sampling();
  if (!request.is_virtual && request.leader_id == 0) {
    kernel_events_[{caller.task().pid(), static_cast<int>(result)}] = request;
    return result;
  }
  std::unique_ptr<PerfEvent> event = make_event(caller, request);
  if (!request.is_virtual) {
    event->kernel_event = borrow_kernel_event(caller.task(), static_cast<int>(result));
    event->id = kernel_id_of(event->kernel_event);
    if (event->id != 0) start(std::move(event), request.target).follow_group();
    return result;
  }
  const auto ends = caller.task().memory().read_value<std::array<int, 2>>(caller.area().stash_address());
  if (!ends) return -ESRCH;
  event->pipe = EventPipe(caller.task().tid(), ends->front());
  caller.supervisor().call(caller, SYS_close, {static_cast<uint64_t>(ends->back())});
  if (!event->pipe) return -ESRCH;
  // Until it has a ring, poll returns at once.
  event->pipe.wake();
  start(std::move(event), request.target);
  return ends->front();
}

void EventOpener::forget(GuestThread& thread) {
  under_way_.erase(&thread);
  for (auto& [caller, request] : under_way_) {
    if (request.target == &thread) request.target = nullptr;
  }
  std::erase_if(kernel_events_, [&](const auto& entry) { return entry.second.target == &thread; });
}

}  // namespace tally::pmu::vpmu
