// Single-steps whole programs, and at every instruction compares the unwinder with a shadow stack of the calls seen.
#include <fcntl.h>
#include <sys/ptrace.h>
#include <sys/user.h>
#include <sys/wait.h>

#include <map>

#include "core/files.h"
#include "core/symbols/module.h"
#include "core/symbols/unwind.h"
#include "core/text.h"
#include "tests/core/symbols/compiled_program.h"

using namespace tally;
using namespace tally::symbols;

namespace {

class SteppedProgram final : public UnwindSource {
 public:
  explicit SteppedProgram(const std::string& path) : pid_(::fork()) {
    if (pid_ == 0) {
      ::ptrace(PTRACE_TRACEME, 0, nullptr, nullptr);
      char* no_variables[] = {nullptr};
      ::execle(path.c_str(), "program", nullptr, no_variables);
      ::_exit(127);
    }
    wait();
    ::ptrace(PTRACE_SETOPTIONS, pid_, nullptr, PTRACE_O_EXITKILL);
    memory_ = open_file(fmt::format("/proc/{}/mem", pid_), O_RDONLY);
  }

  bool is_running() const { return WIFSTOPPED(status_); }
  int pending_signal() const { return WSTOPSIG(status_) == SIGTRAP ? 0 : WSTOPSIG(status_); }
  void step() {
    ::ptrace(PTRACE_SINGLESTEP, pid_, nullptr, pending_signal());
    wait();
  }

  DwarfRegisters registers() const {
    const user_regs_struct& r = registers_;
    return {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8,
            r.r9,  r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rip};
  }

  std::optional<uint64_t> read_word(Address address) override {
    uint64_t word = 0;
    if (::pread(memory_.get(), &word, sizeof word, static_cast<off_t>(address.value)) != sizeof word)
      return std::nullopt;
    return word;
  }

  std::optional<LoadedModule> code_at(Address address) override {
    for (int attempt = 0; attempt < 2; ++attempt) {
      for (const auto& [range, loaded] : code_) {
        if (range.contains(address)) return loaded;
      }
      read_maps();
    }
    return std::nullopt;
  }

  std::string describe(Address address) {
    const auto code = code_at(address);
    if (!code) return hex(address);
    return fmt::format("{} at {:#x}", code->module->frames_at(address.value - code->bias).back().function,
                       address.value - code->bias);
  }

 private:
  void wait() {
    ::waitpid(pid_, &status_, 0);
    ::ptrace(PTRACE_GETREGS, pid_, nullptr, &registers_);
  }

  void read_maps() {
    code_.clear();
    const std::string maps = read_file(fmt::format("/proc/{}/maps", pid_));
    for (const std::string_view line : split(maps, '\n')) {
      const auto words = split_words(line);
      if (words.size() < 6 || words[1][2] != 'x' || words[5] == "[vsyscall]") continue;
      const std::string path(line.substr(words[5].data() - line.data()));
      auto& module = modules_[path];
      if (!module) module = path == "[vdso]" ? open_own_vdso() : Module::open(path);
      const auto ends = split(words[0], '-');
      const AddressRange range{{*parse_unsigned(ends[0], 16)}, {*parse_unsigned(ends[1], 16)}};
      code_.emplace_back(range,
                         LoadedModule{module.get(), *module->load_bias(range.begin, *parse_unsigned(words[2], 16))});
    }
  }

  pid_t pid_;
  int status_ = 0;
  user_regs_struct registers_{};
  Fd memory_;
  std::map<std::string, std::unique_ptr<Module>> modules_;
  std::vector<std::pair<AddressRange, LoadedModule>> code_;
};

// A return address, which stands while the stack pointer is at or below `slot`.
struct ShadowFrame {
  uint64_t address;
  uint64_t slot;
};

void follow_step(SteppedProgram& program, std::vector<ShadowFrame>& shadow) {
  const DwarfRegisters before = program.registers();
  const bool enters_handler = program.pending_signal() != 0;
  program.step();
  if (!program.is_running()) return;
  const DwarfRegisters after = program.registers();
  const uint64_t sp = after[7];
  while (!shadow.empty() && shadow.back().slot < sp) shadow.pop_back();
  if (sp >= before[7]) return;
  const uint64_t top = program.read_word({sp}).value_or(0);
  if (enters_handler) shadow.push_back({before[16], sp + 8});
  const bool is_call = sp == before[7] - 8 && top - before[16] - 2 < 7 && after[16] != top;
  if (is_call || enters_handler) shadow.push_back({top, sp});
}

// Returns the functions in which the two disagreed.
std::string find_wrong_stacks(std::string_view compiler) {
  const ScratchDirectory scratch;
  SteppedProgram program(test::compile(scratch, compiler, "frames.c"));
  std::vector<ShadowFrame> shadow;
  std::vector<StackFrame> frames;
  std::map<std::string, StackEnd> wrong;
  std::map<uint64_t, int> visits;
  for (; program.is_running(); follow_step(program, shadow)) {
    const DwarfRegisters registers = program.registers();
    if (++visits[registers[16]] > 2) continue;
    const StackEnd end = unwind(registers, program, frames);
    const bool same = std::equal(frames.begin() + 1, frames.end(), shadow.rbegin(), shadow.rend(),
                                 [](const StackFrame& a, const ShadowFrame& b) { return a.pc.value == b.address; });
    if (end != StackEnd::complete || !same) wrong[program.describe(frames[0].pc)] = end;
  }
  CHECK(visits.size() > 1000);
  std::string text;
  for (const auto& [place, end] : wrong) text += fmt::format("{} ({})\n", place, to_string(end));
  return text;
}

}  // namespace

TEST_CASE("the stack is right at every instruction, however the program is built") {
  for (const std::string compiler : {"gcc -O2", "gcc -O2 -static-pie -s", "gcc -O2 -static -fuse-ld=lld",
                                     "gcc -O2 -static -g -fno-asynchronous-unwind-tables", "clang -O2 -fuse-ld=lld"}) {
    CAPTURE(compiler);
    CHECK(find_wrong_stacks(compiler) == "");
  }
}
