#include "pmu/perf/captured_stack.h"

#include <sys/mman.h>
#include <sys/uio.h>

#include "core/files.h"
#include "core/text.h"

namespace tally::pmu::perf {
namespace {

// The kernel's number for each of x86-64's DWARF registers. On AArch64 the two numberings agree.
constexpr std::array<unsigned, 17> x86_perf_numbers = {0, 3, 2, 1, 4, 5, 6, 7, 16, 17, 18, 19, 20, 21, 22, 23, 8};
constexpr size_t peeked_stack_size = size_t{128} << 10;
// Not 0, which as a frame pointer or a return address would pass for the end of the stack.
constexpr uint64_t unknown_register = 1;

bool is_x86(symbols::Architecture architecture) { return architecture == symbols::Architecture::x86_64; }
size_t dwarf_pc(symbols::Architecture architecture) { return is_x86(architecture) ? 16 : 32; }
size_t dwarf_sp(symbols::Architecture architecture) { return is_x86(architecture) ? 7 : 31; }

std::optional<symbols::DwarfRegisters> sampled_dwarf_registers(const SampleRecord& sample, const Layout& layout,
                                                               symbols::Architecture architecture) {
  if (sample.register_abi != PERF_SAMPLE_REGS_ABI_64) return std::nullopt;
  symbols::DwarfRegisters registers{};
  for (unsigned i = 0; i <= dwarf_pc(architecture); ++i) {
    const unsigned number = is_x86(architecture) ? x86_perf_numbers[i] : i;
    registers[i] = sampled_register(sample.user_registers, layout.user_registers, number).value_or(unknown_register);
  }
  // The hardware knows better than the interrupt which instruction it was.
  if (sample.exact_ip && !sample.in_kernel) registers[dwarf_pc(architecture)] = sample.ip.value;
  return registers;
}

}  // namespace

process::MapEntry map_entry_of(const MapRecord& map) {
  return {.range = map.range,
          .readable = (map.protection & PROT_READ) != 0,
          .writable = (map.protection & PROT_WRITE) != 0,
          .executable = (map.protection & PROT_EXEC) != 0,
          .shared = map.shared,
          .file_offset = map.file_offset,
          .device = map.device,
          .inode = map.inode,
          .path = std::string(map.path)};
}

uint64_t unwinding_registers(symbols::Architecture architecture) {
  return is_x86(architecture) ? 0xff01ff : (uint64_t{1} << 33) - 1;
}

void CapturedStack::take(const SampleRecord& sample, const Layout& layout, symbols::Architecture architecture) {
  kernel_chain.clear();
  user_chain.clear();
  std::vector<uint64_t>* chain = nullptr;
  for (size_t i = 0; i < sample.callchain.size(); ++i) {
    const uint64_t entry = sample.callchain[i];
    if (entry >= PERF_CONTEXT_MAX) {
      chain = entry == PERF_CONTEXT_KERNEL ? &kernel_chain : entry == PERF_CONTEXT_USER ? &user_chain : nullptr;
    } else if (chain != nullptr && entry != 0) {
      chain->push_back(entry);
    }
  }
  registers = sampled_dwarf_registers(sample, layout, architecture);
  memory.assign(sample.user_stack.begin(), sample.user_stack.end());
  const bool by_frame_pointers = (layout.sample_type & PERF_SAMPLE_REGS_USER) == 0;
  const bool kernel_thread = sample.in_kernel && sample.register_abi == PERF_SAMPLE_REGS_ABI_NONE;
  // What is left is a 32-bit program, whose frames we cannot read.
  user_chain_complete =
      (by_frame_pointers || kernel_thread) && kernel_chain.size() + user_chain.size() < PERF_MAX_STACK_DEPTH;
  if (!registers && user_chain.empty() && !sample.in_kernel) user_chain.push_back(sample.ip.value);
}

void CapturedStack::deepen(CapturedStack peeked) {
  if (!registers || !peeked.registers || peeked.memory.size() <= memory.size()) return;
  for (const size_t number : {dwarf_sp(symbols::host_architecture), dwarf_pc(symbols::host_architecture)}) {
    if ((*registers)[number] != (*peeked.registers)[number]) return;
  }
  memory = std::move(peeked.memory);
}

CapturedSample CapturedStack::sample(Pid pid, Tid tid, const trace::Sample& columns) const {
  return {.pid = pid,
          .tid = tid,
          .columns = columns,
          .kernel_chain = kernel_chain,
          .user_chain = user_chain,
          .user_chain_complete = user_chain_complete,
          .registers = registers ? &*registers : nullptr,
          .stack = memory};
}

std::optional<CapturedStack> peek_blocked_stack(Tid tid) {
  // The file reads "running", or ends in the stack pointer and the pc.
  const std::string path = fmt::format("/proc/{}/syscall", tid);
  const std::string state = try_read_file(path).value_or("");
  const std::vector<std::string_view> words = split_words(state);
  const uint64_t sp = words.size() < 3 ? 0 : parse_unsigned(words[words.size() - 2]).value_or(0);
  if (sp == 0) return std::nullopt;

  CapturedStack stack;
  stack.registers.emplace().fill(unknown_register);
  (*stack.registers)[dwarf_sp(symbols::host_architecture)] = sp;
  (*stack.registers)[dwarf_pc(symbols::host_architecture)] = parse_unsigned(words.back()).value_or(0);
  stack.memory.resize(peeked_stack_size);
  const iovec here{stack.memory.data(), peeked_stack_size};
  const iovec there{reinterpret_cast<void*>(sp), peeked_stack_size};
  stack.memory.resize(std::max<ssize_t>(::process_vm_readv(raw(tid), &here, 1, &there, 1, 0), 0));
  stack.memory.shrink_to_fit();
  if (try_read_file(path) != state) return std::nullopt;
  return stack;
}

}  // namespace tally::pmu::perf
