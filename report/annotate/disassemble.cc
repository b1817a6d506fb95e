#include "core/error.h"
#include "report/annotate/decoders.h"

namespace tally::annotate {

Capstone::Capstone(Architecture architecture, bool intel_syntax) : architecture_(architecture) {
  const bool is_arm = architecture == Architecture::aarch64;
  const cs_err result = cs_open(is_arm ? CS_ARCH_ARM64 : CS_ARCH_X86, is_arm ? CS_MODE_ARM : CS_MODE_64, &handle_);
  if (result != CS_ERR_OK) throw Error(fmt::format("cannot start the disassembler: {}", cs_strerror(result)));
  cs_option(handle_, CS_OPT_DETAIL, CS_OPT_ON);
  if (!is_arm && !intel_syntax) cs_option(handle_, CS_OPT_SYNTAX, CS_OPT_SYNTAX_ATT);
  instruction_ = cs_malloc(handle_);
}

Capstone::~Capstone() {
  cs_free(instruction_, 1);
  cs_close(&handle_);
}

std::optional<Instruction> Capstone::decode(Bytes code, Vaddr address) {
  const uint8_t* next = code.data();
  size_t remaining = code.size();
  if (!cs_disasm_iter(handle_, &next, &remaining, &address, instruction_)) return std::nullopt;
  const char* operation = cs_insn_name(handle_, instruction_->id);
  return Instruction{.address = instruction_->address,
                     .bytes = {code.data(), next},
                     .mnemonic = instruction_->mnemonic,
                     .operands = instruction_->op_str,
                     .operation = operation != nullptr ? operation : ""};
}

std::string_view Capstone::register_name(unsigned id) const {
  const char* name = id != 0 ? cs_reg_name(handle_, id) : nullptr;
  return name != nullptr ? name : "";
}

void Capstone::add_registers(Instruction& instruction) const {
  cs_regs read;
  cs_regs written;
  uint8_t read_count = 0;
  uint8_t written_count = 0;
  if (cs_regs_access(handle_, instruction_, read, &read_count, written, &written_count) != CS_ERR_OK) return;
  for (const uint16_t id : std::span(read, read_count))
    add_register(instruction.reads, architecture_, register_name(id));
  for (const uint16_t id : std::span(written, written_count)) {
    add_register(instruction.writes, architecture_, register_name(id));
  }
}

std::vector<Instruction> disassemble(Architecture architecture, Bytes code, Vaddr address, bool intel_syntax) {
  if (architecture == Architecture::other) {
    throw Error("cannot disassemble code for this architecture", "name a file for x86-64 or AArch64");
  }
  const bool is_arm = architecture == Architecture::aarch64;
  Capstone capstone(architecture, intel_syntax);
  std::vector<Instruction> result;
  for (size_t offset = 0; offset < code.size(); offset += result.back().bytes.size()) {
    const Bytes rest = code.subspan(offset);
    result.push_back(is_arm ? decode_arm(capstone, rest, address + offset)
                            : decode_x86(capstone, rest, address + offset, intel_syntax));
  }
  if (is_arm) join_address_pairs(result);
  return result;
}

}  // namespace tally::annotate
