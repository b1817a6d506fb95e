// Runs each template one instruction at a time, in a forked child, and rolls it back from every offset on the way.
#include <doctest/doctest.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <csignal>

#include "pmu/translate/code/body_map.h"
#include "pmu/translate/code/verifier.h"
#include "tests/pmu/translate/sample_unit.h"

namespace tally::pmu::translate {
namespace {

// The child shares the sample's memory, and has a copy of the rest.
class SteppedChild {
 public:
  SteppedChild() : pid_(::fork()) {
    if (pid_ == 0) {
      ::ptrace(PTRACE_TRACEME, 0, 0, 0);
      ::raise(SIGSTOP);
      ::_exit(0);
    }
    ::waitpid(pid_, nullptr, 0);
    ::ptrace(PTRACE_GETREGS, pid_, 0, &registers.raw);
    registers.raw.orig_rax = -1;
  }
  SteppedChild(const SteppedChild&) = delete;
  SteppedChild& operator=(const SteppedChild&) = delete;
  ~SteppedChild() {
    ::kill(pid_, SIGKILL);
    ::waitpid(pid_, nullptr, 0);
  }

  // False if the instruction has faulted.
  bool step() {
    int status = 0;
    ::ptrace(PTRACE_SETREGS, pid_, 0, &registers.raw);
    ::ptrace(PTRACE_SINGLESTEP, pid_, 0, 0);
    ::waitpid(pid_, &status, 0);
    ::ptrace(PTRACE_GETREGS, pid_, 0, &registers.raw);
    return WSTOPSIG(status) == SIGTRAP;
  }

  process::Registers registers;

 private:
  pid_t pid_;
};

// All but the flags, which the kernel marks after a fault.
std::vector<uint64_t> program_state(const process::Registers& registers) {
  std::vector<uint64_t> values;
  values.reserve(process::Registers::dwarf_register_count);
  for (size_t i = 0; i < process::Registers::dwarf_register_count; ++i) values.push_back(registers.dwarf_register(i));
  return values;
}

struct Template {
  const char* name;
  std::vector<uint8_t> code;
  unsigned offsets;  // at least so many can be rolled back
};

// Every operand is at an address that faults, or holds one: the steps end at the instruction's effect, and not past it.
const std::vector<Template> templates = {
    {"mov %gs:8(%rbx), %rsi", {0x65, 0x48, 0x8b, 0x73, 0x08}, 7},
    {"add %rdi, %gs:(%rcx,%rsi)", {0x65, 0x48, 0x01, 0x3c, 0x31}, 7},
    {"mov %gs:(%ebx), %eax", {0x65, 0x67, 0x8b, 0x03}, 7},
    {"mov %gs:16, %eax", {0x65, 0x8b, 0x04, 0x25, 0x10, 0, 0, 0}, 3},
    {"mov 0x7fffff00(%rip), %eax", {0x8b, 0x05, 0x00, 0xff, 0xff, 0x7f}, 3},
    {"jmp *%rbx", {0xff, 0xe3}, 5},
    {"jmp *%gs:(%rbx)", {0x65, 0xff, 0x23}, 5},
    {"call *%r11", {0x41, 0xff, 0xd3}, 6},
    {"call *(%rbx)", {0xff, 0x13}, 3},
    {"call .+0x100", {0xe8, 0xfb, 0, 0, 0}, 2},
    {"ret", {0xc3}, 2},
    {"syscall", {0x0f, 0x05}, 7},
};

unsigned roll_back_everywhere(const Template& subject, const CodegenOptions& codegen) {
  // The nop puts the instruction into the middle of a body.
  std::vector<uint8_t> code = {0x90};
  code.insert(code.end(), subject.code.begin(), subject.code.end());
  code.push_back(0xc3);
  SampleUnit sample(code, codegen);
  sample.translate(0);
  sample.area.watch_syscall(SYS_getppid);
  sample.area.word(TALLY_PROGRAM_GS_BASE) = 0x100;
  REQUIRE(find_graph_fault(sample.unit) == std::nullopt);
  const bool is_own_block = sample.graph().find_block(1) != no_node;
  const NodeId body = sample.body_at(is_own_block ? 1 : 0);

  SteppedChild child;
  user_regs_struct& raw = child.registers.raw;
  raw.rax = SYS_getppid, raw.rbx = 0x200, raw.rcx = 0x300, raw.rsi = 0x400, raw.rdi = 0x500, raw.rbp = 0x600,
  raw.r11 = 0x700;
  raw.rsp -= 256;
  raw.gs_base = sample.area.range().begin.value;
  child.registers.set_pc(sample.unit.arena().address_of(sample.graph()[body].cache + (is_own_block ? 0 : 1)));
  const process::Registers before = child.registers;

  for (unsigned offsets = 1;; ++offsets) {
    Position position = locate(&sample.unit, sample.area, child.registers.pc());
    const bool is_last_chance =
        is_before_system_call(position) && position.offset == position->plain_cache_size() + system_call_at;
    CHECK(is_boundary(position) == (offsets == 1));
    process::Registers rolled = child.registers;
    REQUIRE(roll_back(position, sample.area, rolled));
    CHECK(program_state(rolled) == program_state(before));
    CHECK(is_boundary(position));
    if (is_last_chance || !child.step()) return offsets;
    // A return has moved the stack pointer, and so is committed.
    const bool has_popped = child.registers.sp() > before.sp();
    const bool is_elsewhere = !sample.unit.arena().range().contains(child.registers.pc()) ||
                              locate(&sample.unit, sample.area, child.registers.pc()).node != body;
    if (has_popped || is_elsewhere) return offsets;
  }
}

TEST_CASE("every template rolls back from every offset") {
  for (const Template& subject : templates) {
    INFO(std::string_view(subject.name));
    CHECK(roll_back_everywhere(subject, {}) >= subject.offsets);
    CHECK(roll_back_everywhere(subject, {.pairs_calls = false}) >= std::min(subject.offsets, 4U));
  }
}

// Counts instructions that store to memory, in a word of the thread area.
class StoreCounter final : public InlineInstrument {
 public:
  static constexpr uint32_t word = TALLY_PATH_HASH;

  std::string_view name() const override { return "stores"; }
  bool applies_to(const Instruction& instruction) const override { return instruction.may_store; }
  void emit_after(Assembler& out, const Instruction& /*instruction*/, uint32_t /*place*/) const override {
    emit_addition(out, word, 1, {});
  }
};

TEST_CASE("an in-line instrument runs within a block, whose instructions keep their addresses") {
  const StoreCounter stores;
  // mov %eax, -8(%rsp); nop; mov %eax, -16(%rsp); hlt
  SampleUnit sample({0x89, 0x44, 0x24, 0xf8, 0x90, 0x89, 0x44, 0x24, 0xf0, 0xf4, 0xc3}, {.instruments = {&stores}});
  const NodeId body = sample.translate(0);
  CHECK(sample.count_nodes(NodeKind::body) == 1);
  CHECK(find_graph_fault(sample.unit) == std::nullopt);

  SteppedChild child;
  child.registers.raw.gs_base = sample.area.range().begin.value;
  child.registers.set_pc(sample.unit.arena().address_of(sample.graph()[body].cache));
  std::vector<uint32_t> boundaries;
  do {
    const Position position = locate(&sample.unit, sample.area, child.registers.pc());
    FlowCorrections corrections;
    if (is_boundary(position)) boundaries.push_back(sample.unit.offset_of(depart(position, corrections).pc));
  } while (child.step());
  CHECK(boundaries == std::vector<uint32_t>{0, 4, 5, 9});
  CHECK(sample.area.word(StoreCounter::word) == 2);
}

}  // namespace
}  // namespace tally::pmu::translate
