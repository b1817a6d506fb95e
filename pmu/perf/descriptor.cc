#include "pmu/perf/descriptor.h"

#include <fcntl.h>
#include <linux/hw_breakpoint.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>

#include <array>

#include "core/error.h"

namespace tally::pmu::perf {
namespace {

unsigned long reach_flag(Descriptor::Reach reach) { return reach == Descriptor::whole_group ? PERF_IOC_FLAG_GROUP : 0; }

}  // namespace

perf_event_attr make_attr(const events::Encoding& encoding) {
  perf_event_attr attr{};
  attr.size = sizeof attr;
  attr.type = encoding.type;
  attr.config = encoding.config;
  attr.config1 = encoding.config1;
  attr.config2 = encoding.config2;
  if (encoding.type == PERF_TYPE_BREAKPOINT) attr.bp_type = static_cast<uint32_t>(std::exchange(attr.config, 0));
  attr.disabled = true;
  attr.precise_ip = encoding.precise & 3U;
  attr.read_format = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
  if (encoding.unfiltered) return attr;
  attr.exclude_user = !encoding.user;
  attr.exclude_kernel = !encoding.kernel;
  attr.exclude_hv = true;
  attr.exclude_guest = true;  // Apple's PMU insists on it
  return attr;
}

perf_event_attr make_breakpoint_attr(Address address, uint64_t length, Watch watch) {
  perf_event_attr attr = make_attr({.type = PERF_TYPE_BREAKPOINT});
  attr.bp_addr = address.value;
  attr.bp_len = length;
  attr.bp_type = watch == Watch::write ? HW_BREAKPOINT_W : HW_BREAKPOINT_RW;
  if (watch == Watch::execute) {
    attr.bp_type = HW_BREAKPOINT_X;
#if defined(__x86_64__)
    attr.bp_len = sizeof(long);
#else
    attr.bp_len = HW_BREAKPOINT_LEN_4;
#endif
  }
  return attr;
}

Descriptor Descriptor::open(const perf_event_attr& attr, Scope scope, const Descriptor* leader) {
  perf_event_attr copy = attr;  // the kernel writes to it on E2BIG
  const long fd =
      ::syscall(SYS_perf_event_open, &copy, scope.tid, scope.cpu, leader ? leader->fd() : -1, PERF_FLAG_FD_CLOEXEC);
  Descriptor descriptor;
  descriptor.error_number_ = fd < 0 ? errno : 0;
  descriptor.fd_.reset(static_cast<int>(fd));
  descriptor.read_format_ = attr.read_format;
  return descriptor;
}

void Descriptor::control(unsigned long request, unsigned long argument, std::string_view operation) const {
  check_os(::ioctl(fd(), request, argument), "{} a perf event", operation);
}

void Descriptor::enable(Reach reach) const { control(PERF_EVENT_IOC_ENABLE, reach_flag(reach), "enable"); }
void Descriptor::disable(Reach reach) const { control(PERF_EVENT_IOC_DISABLE, reach_flag(reach), "disable"); }
void Descriptor::reset(Reach reach) const { control(PERF_EVENT_IOC_RESET, reach_flag(reach), "reset"); }
void Descriptor::refresh(int overflows) const { control(PERF_EVENT_IOC_REFRESH, overflows, "arm"); }

int Descriptor::set_period(uint64_t period) const {
  return ::ioctl(fd(), PERF_EVENT_IOC_PERIOD, &period) < 0 ? errno : 0;
}

int Descriptor::modify(const perf_event_attr& attr) const {
  return ::ioctl(fd(), PERF_EVENT_IOC_MODIFY_ATTRIBUTES, &attr) < 0 ? errno : 0;
}

uint64_t Descriptor::id() const {
  uint64_t id = 0;
  check_os(::ioctl(fd(), PERF_EVENT_IOC_ID, &id), "get the id of a perf event");
  return id;
}

void Descriptor::redirect_output(const Descriptor& owner) const {
  control(PERF_EVENT_IOC_SET_OUTPUT, owner.fd(), "share a ring buffer with");
}

void Descriptor::signal_overflows(Tid tid, int signal) const {
  const f_owner_ex owner{F_OWNER_TID, raw(tid)};
  check_os(::fcntl(fd(), F_SETOWN_EX, &owner), "send a perf event's signals to thread {}", tid);
  check_os(::fcntl(fd(), F_SETSIG, signal), "choose a perf event's signal");
  check_os(::fcntl(fd(), F_SETFL, O_ASYNC), "turn on a perf event's signals");
}

std::optional<Reading> Descriptor::read() const {
  const std::vector<Reading> readings = read_group();
  if (readings.empty()) return std::nullopt;
  return readings.front();
}

std::vector<Reading> Descriptor::read_group() const {
  std::array<uint8_t, 16384> buffer;  // the kernel opens no group whose reading would be larger
  const auto size =
      check_os(retry_interrupted([&] { return ::read(fd(), buffer.data(), buffer.size()); }), "read a perf event");
  if (size == 0) return {};
  return parse_readings({buffer.data(), static_cast<size_t>(size)}, read_format_);
}

}  // namespace tally::pmu::perf
