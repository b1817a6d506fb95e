#include "pmu/tracing/marks.h"

#include <algorithm>

namespace tally::pmu {
namespace {

// The sizes are those of a marker's instructions, from the last to the first.
#if defined(__x86_64__)
constexpr std::array<size_t, 2> begin_mark_sizes = {x86_region_marker_size, 3};
constexpr std::array<size_t, 5> request_mark_sizes = {x86_request_marker.size(), 4, 4, 4, 4};
constexpr std::string_view request_lead_in = x86_request_preamble;

Address request_block(const process::Registers& registers) { return {registers.result()}; }

// The code is the operand of a mov.
bool names_callgrind(std::string_view code) { return code.find(std::string_view("\0TC", 3)) != std::string_view::npos; }
#else
constexpr std::array<size_t, 2> begin_mark_sizes = {4, 4};
constexpr std::array<size_t, 5> request_mark_sizes = {4, 4, 4, 4, 4};
// ror x12, x12, #3, #13, #51 and #61
constexpr std::string_view request_lead_in = "\x8c\x0d\xcc\x93\x8c\x35\xcc\x93\x8c\xcd\xcc\x93\x8c\xf5\xcc\x93";

Address request_block(const process::Registers& registers) { return {registers.syscall_argument(4)}; }

// The middle of movz or movk with that upper half.
bool names_callgrind(std::string_view code) { return code.find("\x6a\xa8") != std::string_view::npos; }
#endif

std::vector<Address> instructions_before(Address end, std::span<const size_t> sizes) {
  std::vector<Address> starts;
  starts.reserve(sizes.size());
  for (const size_t size : sizes) starts.push_back(end = end - size);
  return starts;
}

std::optional<Mark> read_request(const process::Memory& memory, const process::Registers& registers) {
  // In the order of their codes. The second dump has a name.
  constexpr std::array kinds = {Mark::dump, Mark::zero, Mark::toggle, Mark::dump, Mark::start, Mark::stop};
  Mark mark{.instructions = instructions_before(registers.pc(), request_mark_sizes)};
  std::array<uint8_t, request_lead_in.size()> lead_in{};
  memory.read(mark.instructions.back(), lead_in);
  const auto words = memory.read_value<std::array<uint64_t, 2>>(request_block(registers));
  if (as_text(lead_in) != request_lead_in || !words) return std::nullopt;
  const uint64_t code = (*words)[0] - (uint64_t{callgrind_tool} << 16);
  if (code >= kinds.size()) return std::nullopt;
  mark.kind = kinds[code];
  if (mark.kind == Mark::dump && code != 0) mark.name = memory.read_string({(*words)[1]}, Mark::longest_name);
  return mark;
}

}  // namespace

SoftwareCounts Mark::counts() const {
  SoftwareCounts all;
  all.add(counts_of(Flow::plain), instructions.size());
  return all;
}

std::optional<Mark> read_mark(Thread& thread, RegionMarker marker) {
  const process::Memory& memory = thread.task().memory();
  const process::Registers registers = thread.task().registers();
  if (marker == RegionMarker::request) return read_request(memory, registers);
  if (marker == RegionMarker::end) return Mark{Mark::end, "", {registers.pc() - begin_mark_sizes.front()}};
  return Mark{Mark::begin, memory.read_string({registers.result()}, Mark::longest_name),
              instructions_before(registers.pc(), begin_mark_sizes)};
}

bool has_callgrind_requests(Bytes code) {
  return as_text(code).find(request_lead_in) != std::string_view::npos && names_callgrind(as_text(code));
}

}  // namespace tally::pmu
