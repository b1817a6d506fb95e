#include "core/process/seccomp.h"

#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cerrno>
#include <vector>

namespace tally::process {
namespace {

#if defined(__x86_64__)
constexpr uint32_t native_architecture = AUDIT_ARCH_X86_64;
#else
constexpr uint32_t native_architecture = AUDIT_ARCH_AARCH64;
#endif

sock_filter load_word(size_t offset) { return {BPF_LD | BPF_W | BPF_ABS, 0, 0, static_cast<uint32_t>(offset)}; }
sock_filter give_verdict(uint32_t verdict) { return {BPF_RET | BPF_K, 0, 0, verdict}; }
sock_filter skip_if(uint16_t test, uint32_t operand, uint8_t distance) {
  return {static_cast<uint16_t>(BPF_JMP | test | BPF_K), distance, 0, operand};
}
sock_filter skip_unless(uint16_t test, uint32_t operand, uint8_t distance) {
  return {static_cast<uint16_t>(BPF_JMP | test | BPF_K), 0, distance, operand};
}

// What follows a rule that has matched.
std::vector<sock_filter> stop_unless_in(std::span<const AddressRange> exempt) {
  constexpr size_t pc = offsetof(seccomp_data, instruction_pointer);
  if (exempt.empty()) return {give_verdict(SECCOMP_RET_TRACE)};
  std::vector<sock_filter> program = {load_word(pc + sizeof(uint32_t)), skip_if(BPF_JEQ, 0, 1),
                                      give_verdict(SECCOMP_RET_TRACE), load_word(pc)};
  for (const AddressRange& range : exempt) {
    program.insert(program.end(),
                   {skip_unless(BPF_JGT, static_cast<uint32_t>(range.begin.value), 2),
                    skip_if(BPF_JGT, static_cast<uint32_t>(range.end.value), 1), give_verdict(SECCOMP_RET_ALLOW)});
  }
  program.push_back(give_verdict(SECCOMP_RET_TRACE));
  return program;
}

std::vector<sock_filter> compile_rules(std::span<const SeccompRule> rules, std::span<const AddressRange> exempt) {
  const sock_filter load_number = load_word(offsetof(seccomp_data, nr));
  constexpr sock_filter matched{BPF_JMP | BPF_JA, 0, 0, 0};
  std::vector<sock_filter> program = {load_word(offsetof(seccomp_data, arch)), skip_if(BPF_JEQ, native_architecture, 1),
                                      give_verdict(SECCOMP_RET_ALLOW), load_number};
  // A call that no rule names is judged by its number alone, which lets the kernel cache the verdict.
  for (const SeccompRule& rule : rules) {
    if (rule.number == SeccompRule::any) {
      program.push_back(matched);
      continue;
    }
    const auto number = static_cast<uint32_t>(rule.number);
    if (rule.any_bits == 0) {
      program.insert(program.end(), {skip_unless(BPF_JEQ, number, 1), matched});
      continue;
    }
    program.insert(
        program.end(),
        {skip_unless(BPF_JEQ, number, 5), load_word(offsetof(seccomp_data, args) + sizeof(uint64_t) * rule.argument),
         skip_if(BPF_JSET, rule.no_bits, 2), skip_unless(BPF_JSET, rule.any_bits, 1), matched, load_number});
  }
  program.push_back(give_verdict(SECCOMP_RET_ALLOW));
  for (size_t i = 0; i < program.size(); ++i) {
    if (program[i].code == matched.code) program[i].k = static_cast<uint32_t>(program.size() - i - 1);
  }
  const std::vector<sock_filter> ending = stop_unless_in(exempt);
  program.insert(program.end(), ending.begin(), ending.end());
  return program;
}

}  // namespace

std::function<int()> stop_at_syscalls(std::span<const SeccompRule> rules, std::span<const AddressRange> exempt) {
  return [program = compile_rules(rules, exempt)]() mutable {
    const sock_fprog filter{static_cast<unsigned short>(program.size()), program.data()};
    // Without SPEC_ALLOW, older kernels would slow the program with a speculation mitigation.
    const auto install = [&] {
      return ::syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_SPEC_ALLOW, &filter) == 0;
    };
    const bool installed = install() || (::prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 && install());
    return installed ? 0 : errno;
  };
}

}  // namespace tally::process
