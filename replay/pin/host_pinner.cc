#include "replay/pin/host_pinner.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <filesystem>

#include "core/error.h"
#include "core/files.h"
#include "core/process/maps.h"
#include "core/process/names.h"
#include "core/text.h"
#include "pmu/translate/supervisor/address_space.h"
#include "replay/pin/layout.h"
#include "replay/pin/output_streams.h"

namespace tally::replay {
namespace {

bool is_own_map(std::string_view path, Pid reader) {
  return path.ends_with("/maps") && path.starts_with(fmt::format("/proc/{}/", reader));
}

bool opens_user_table(process::Task& task, const Call& call) {
  constexpr std::string_view table = "/etc/passwd";
  const std::optional<uint64_t> path = call.does(Action::opens) ? call.find(Role::path) : std::nullopt;
  return path && task.memory().read_string({*path}, table.size() + 1) == table;
}

// Some hosts and most containers forbid these, and a program that tries one takes another path there. Denying them
// everywhere would break the programs that need them.
bool depends_on_host(const Call& call) {
  constexpr auto calls = std::to_array<long>({SYS_io_uring_setup, SYS_perf_event_open, SYS_userfaultfd, SYS_bpf,
                                              SYS_unshare, SYS_setns, SYS_mount, SYS_kcmp, SYS_pidfd_getfd, SYS_keyctl,
                                              SYS_add_key, SYS_mbind, SYS_get_mempolicy, SYS_set_mempolicy});
  return std::ranges::count(calls, call.number) != 0;
}

}  // namespace

void HostPinner::prepare(pmu::translate::SupervisorOptions& options, process::Command& command) {
  command.environment = environment();
  pin_stack_limit(command);
  layout_.prepare(options, command);
}

std::vector<std::string> HostPinner::environment() const {
  std::map<std::string, std::string> variables = {
      {"HOME", "/nonexistent"}, {"LANG", "C.UTF-8"}, {"PATH", "/usr/local/bin:/usr/bin:/bin"}, {"TZ", "UTC0"}};
  for (const std::string& request : pins_.environment) {
    if (const size_t equals = request.find('='); equals != std::string::npos) {
      variables[request.substr(0, equals)] = request.substr(equals + 1);
    } else if (const char* value = ::getenv(request.c_str())) {
      variables[request] = value;
    } else {
      variables.erase(request);
    }
  }
  std::vector<std::string> environment;
  environment.reserve(variables.size());
  for (const auto& [name, value] : variables) {
    std::vector<std::string> paths;
    for (const std::string_view path : split(value, ':')) paths.push_back(checkout_.visible(std::string(path)));
    environment.push_back(fmt::format("{}={}", name, join(paths, ":")));
  }
  return environment;
}

// The limit sets the size of threads' stacks, and so the addresses of all later mappings. Hosts have 8 or 16 MiB by
// default. A user who has set more needs it, and it becomes a condition.
void HostPinner::pin_stack_limit(process::Command& command) {
  rlimit limit{};
  check_os(::getrlimit(RLIMIT_STACK, &limit), "read the limit of the stack");
  if (limit.rlim_cur <= 2 * layout::usual_stack_limit) {
    limit.rlim_cur = std::min<rlim_t>(layout::usual_stack_limit, limit.rlim_max);
  }
  stack_limit_ = limit.rlim_cur;
  command.before_exec.emplace_back([limit] { return ::setrlimit(RLIMIT_STACK, &limit) == 0 ? 0 : errno; });
}

std::optional<int64_t> HostPinner::on_entry(GuestThread& thread, Call& call) {
  process::Task& task = thread.task();
  has_queried_ |= !call.does(Action::reads) && !call.does(Action::writes) && !call.does(Action::exits);
  asked_for_user_ |= call.number == SYS_getuid || call.number == SYS_geteuid;
  read_users_ = read_users_ || (asked_for_user_ && opens_user_table(task, call));
  if (const auto result = VirtualMachine::answer(task, call)) return result;
  if (const auto result = answer_for_output(task, call)) return result;
  layout_.on_entry(thread, call);
  return paths_.on_entry(thread, call);
}

int64_t HostPinner::on_exit(GuestThread& thread, const Call& call, int64_t result) {
  if (depends_on_host(call)) {
    first_outcomes_.try_emplace(process::syscall_name(call.number),
                                result >= 0 ? "allowed" : fmt::format("refused with errno {}", -result));
  }
  if (result >= 0) VirtualMachine::pin_outputs(thread.task().memory(), call);
  return paths_.on_exit(thread, call, layout_.on_exit(thread, call, result));
}

bool HostPinner::has_text_for(std::string_view path, Pid reader) {
  return VirtualMachine::has_text_for(path) || is_own_map(path, reader);
}

std::string HostPinner::text_of(GuestThread& reader, std::string_view path, std::string_view real_text) const {
  return VirtualMachine::has_text_for(path) ? machine_.text_of(path, real_text) : maps_text(reader, real_text);
}

// Rust's runtime reads this, and so does any program that asks the C library for the main thread's stack.
std::string HostPinner::maps_text(GuestThread& reader, std::string_view real_text) const {
  std::string text;
  for (const std::string_view line : split(real_text, '\n')) {
    const std::vector<process::MapEntry> entry = process::parse_maps(line);
    if (entry.empty() || entry[0].path.starts_with("[v") || reader.space().overlaps_own_memory(entry[0].range))
      continue;
    const size_t path = std::min(line.find('/'), line.size());
    text.append(line.substr(0, path)).append(checkout_.visible(std::string(line.substr(path)))).push_back('\n');
  }
  return text;
}

void HostPinner::describe(pmu::Measurement& measurement) const {
  const std::string layout = layout_.description();
  measurement.conditions["pinned"] =
      fmt::format("{}{}environment, auxiliary vector, randomness, clocks, process ids, schedule, machine, output",
                  layout, layout.empty() ? "" : ", ");
  if (layout.empty()) {
    measurement.notes.emplace_back(
        "the address layout was not pinned, since this kernel lacks CONFIG_CHECKPOINT_RESTORE and "
        "personality(ADDR_NO_RANDOMIZE) is forbidden");
  }
  if (layout_.has_slipped()) measurement.notes.emplace_back("the kernel chose the address of one of the mappings");
  std::error_code ignored;
  const std::string directory = std::filesystem::current_path(ignored);
  if (!pins_.checkout.empty() && checkout_.visible(directory) == directory) {
    measurement.conditions["directory"] = directory;
  }
  if (stack_limit_ != layout::usual_stack_limit) {
    measurement.conditions["stack_limit"] =
        stack_limit_ == RLIM_INFINITY ? "unlimited" : fmt::format("{} KiB", stack_limit_ >> 10);
  }
  if (read_users_) measurement.conditions["user"] = fmt::format("uid {}", ::geteuid());
  for (const auto& [name, outcome] : first_outcomes_) measurement.conditions["syscall " + name] = outcome;
  if (pins_.clock_speed != Pins::usual_clock_speed) {
    measurement.conditions["clock_speed"] = fmt::format("{}%", pins_.clock_speed);
  }
  // No pin bears on the count of a program that only reads, writes and exits.
  if (!has_queried_) measurement.statistics["independent_of_pins"] = 1;
}

}  // namespace tally::replay
