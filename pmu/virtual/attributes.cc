#include "pmu/virtual/attributes.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <ctime>
#include <vector>

#include "core/mapping.h"
#include "pmu/virtual/sample_registers.h"

namespace tally::pmu::vpmu {
namespace {

bool has_valid_clock(const perf_event_attr& attr) {
  constexpr std::array clocks = {CLOCK_MONOTONIC, CLOCK_MONOTONIC_RAW, CLOCK_REALTIME, CLOCK_BOOTTIME, CLOCK_TAI};
  return !attr.use_clockid || std::ranges::count(clocks, attr.clockid) != 0;
}

bool has_valid_samples(const perf_event_attr& attr) {
  const auto has = [&](uint64_t field) { return (attr.sample_type & field) != 0; };
  if (attr.sample_type >= PERF_SAMPLE_MAX || (has(PERF_SAMPLE_WEIGHT) && has(PERF_SAMPLE_WEIGHT_STRUCT))) return false;
  if (has(PERF_SAMPLE_REGS_USER) && !is_register_mask(attr.sample_regs_user)) return false;
  if (has(PERF_SAMPLE_REGS_INTR) && !is_register_mask(attr.sample_regs_intr)) return false;
  if (has(PERF_SAMPLE_STACK_USER) && (attr.sample_stack_user >= UINT16_MAX || attr.sample_stack_user % 8 != 0)) {
    return false;
  }
  if (attr.inherit && has(PERF_SAMPLE_READ) && !has(PERF_SAMPLE_TID)) return false;
  if (attr.precise_ip != 0 && attr.sample_period == 0) return false;
  return attr.sample_period <= (attr.freq ? most_samples_per_second : INT64_MAX);
}

}  // namespace

// A newer program's structure is longer, and will do if it asks for nothing in the part that we do not know.
int read_attributes(const process::Memory& memory, Address address, perf_event_attr& attr) {
  const Address size_field = address + offsetof(perf_event_attr, size);
  const std::optional<uint32_t> stated = memory.read_value<uint32_t>(size_field);
  if (!stated) return EFAULT;
  const auto too_big = [&] {
    memory.write_value<uint32_t>(size_field, sizeof attr);
    return E2BIG;
  };
  const size_t size = *stated == 0 ? PERF_ATTR_SIZE_VER0 : *stated;
  if (size < PERF_ATTR_SIZE_VER0 || size > page_size()) return too_big();
  std::vector<uint8_t> bytes(std::max(size, sizeof attr));
  if (memory.read(address, std::span(bytes).first(size)) != size) return EFAULT;
  std::memcpy(&attr, bytes.data(), sizeof attr);
  return std::any_of(bytes.begin() + sizeof attr, bytes.end(), std::identity()) ? too_big() : 0;
}

int check_attributes(const perf_event_attr& attr) {
  if (attr.__reserved_1 != 0 || attr.__reserved_2 != 0 || attr.__reserved_3 != 0) return EINVAL;
  if (attr.read_format >= PERF_FORMAT_MAX || !has_valid_samples(attr) || !has_valid_clock(attr)) return EINVAL;
  if ((attr.inherit_thread && !attr.inherit) || (attr.remove_on_exec && attr.enable_on_exec)) return EINVAL;
  if (attr.sigtrap && !attr.remove_on_exec) return EINVAL;
  if ((attr.sample_type & PERF_SAMPLE_AUX) != 0 && attr.aux_sample_size != 0) return EINVAL;
  // There is no record of last branches, as on many real PMUs.
  return (attr.sample_type & PERF_SAMPLE_BRANCH_STACK) != 0 || attr.aux_output ? EOPNOTSUPP : 0;
}

}  // namespace tally::pmu::vpmu
