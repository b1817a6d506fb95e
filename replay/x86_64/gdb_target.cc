#include "replay/x86_64/gdb_target.h"

#include <array>
#include <cstring>

#include "replay/x86_64/registers.h"
#include "replay/x86_64/vector_state.h"

namespace tally::replay {
namespace {

constexpr size_t vector_registers = 16;
constexpr size_t vector_size = 16;
constexpr size_t x87_registers = 8;
constexpr size_t x87_size = 10;

constexpr std::string_view flags_type = R"(<flags id="flags" size="4"><field name="CF" start="0" end="0"/>
<field name="PF" start="2" end="2"/><field name="AF" start="4" end="4"/><field name="ZF" start="6" end="6"/>
<field name="SF" start="7" end="7"/><field name="IF" start="9" end="9"/><field name="DF" start="10" end="10"/>
<field name="OF" start="11" end="11"/></flags>)";

constexpr std::string_view vector_type = R"(<vector id="v4f" type="ieee_single" count="4"/>
<vector id="v2d" type="ieee_double" count="2"/><vector id="v16b" type="int8" count="16"/>
<vector id="v8w" type="int16" count="8"/><vector id="v4i" type="int32" count="4"/>
<vector id="v2q" type="int64" count="2"/><union id="vec128"><field name="v4_float" type="v4f"/>
<field name="v2_double" type="v2d"/><field name="v16_int8" type="v16b"/><field name="v8_int16" type="v8w"/>
<field name="v4_int32" type="v4i"/><field name="v2_int64" type="v2q"/><field name="uint128" type="uint128"/></union>)";

// One list gives both the description and the values, so that they cannot disagree.
struct RegisterFile {
  std::string xml;
  std::string bytes;

  void add(std::string_view name, std::string_view type, const void* value, size_t size) {
    xml += fmt::format(R"(<reg name="{}" bitsize="{}" type="{}"/>)", name, size * 8, type);
    bytes.append(static_cast<const char*>(value), size);
  }
  void add_word(std::string_view name, uint64_t value, std::string_view type = "int32") { add(name, type, &value, 4); }
  void begin_feature(std::string_view name, std::string_view types = {}) {
    xml += fmt::format(R"({}<feature name="org.gnu.gdb.i386.{}">{})", xml.empty() ? "" : "</feature>", name, types);
  }
};

// FXSAVE keeps one bit for each register, where gdb expects two, of which 3 means empty.
uint64_t full_tag_word(uint16_t abridged) {
  uint64_t tags = 0;
  for (size_t i = 0; i < x87_registers; ++i) tags |= (abridged >> i & 1) != 0 ? 0 : 3U << (2 * i);
  return tags;
}

void add_core(RegisterFile& file, const user_regs_struct& raw, const user_fpregs_struct& fpu) {
  file.begin_feature("core", flags_type);
  for (const auto& [name, member] : general_registers()) {
    const bool is_frame = member == &user_regs_struct::rsp || member == &user_regs_struct::rbp;
    file.add(name, member == &user_regs_struct::rip ? "code_ptr" : (is_frame ? "data_ptr" : "int64"), &(raw.*member),
             8);
  }
  file.add_word("eflags", raw.eflags, "flags");
  using Word = std::pair<const char*, uint64_t>;
  for (const auto& [name, value] :
       {Word{"cs", raw.cs}, {"ss", raw.ss}, {"ds", raw.ds}, {"es", raw.es}, {"fs", raw.fs}, {"gs", raw.gs}}) {
    file.add_word(name, value);
  }
  for (size_t i = 0; i < x87_registers; ++i)
    file.add(fmt::format("st{}", i), "i387_ext", &fpu.st_space[4 * i], x87_size);
  // The last instruction's address would be one in the code cache.
  for (const auto& [name, value] : {Word{"fctrl", fpu.cwd},
                                    {"fstat", fpu.swd},
                                    {"ftag", full_tag_word(fpu.ftw)},
                                    {"fiseg", 0},
                                    {"fioff", 0},
                                    {"foseg", 0},
                                    {"fooff", 0},
                                    {"fop", fpu.fop}}) {
    file.add_word(name, value);
  }
}

RegisterFile register_file(const user_regs_struct& raw, std::string state) {
  constexpr size_t upper_halves_at = 576;
  state.resize(upper_halves_at + vector_registers * vector_size);
  user_fpregs_struct fpu{};
  std::memcpy(&fpu, state.data(), sizeof fpu);

  RegisterFile file;
  add_core(file, raw, fpu);
  file.begin_feature("sse", vector_type);
  for (size_t i = 0; i < vector_registers; ++i)
    file.add(fmt::format("xmm{}", i), "vec128", &fpu.xmm_space[4 * i], vector_size);
  file.add_word("mxcsr", fpu.mxcsr);
  file.begin_feature("linux");
  file.add("orig_rax", "int64", &raw.orig_rax, 8);
  file.begin_feature("segments");
  file.add("fs_base", "int64", &raw.fs_base, 8);
  file.add("gs_base", "int64", &raw.gs_base, 8);
  file.begin_feature("avx");
  for (size_t i = 0; i < vector_registers; ++i) {
    file.add(fmt::format("ymm{}h", i), "uint128", &state[upper_halves_at + i * vector_size], vector_size);
  }
  return file;
}

}  // namespace

std::string target_description() {
  return fmt::format(R"(<?xml version="1.0"?><!DOCTYPE target SYSTEM "gdb-target.dtd"><target>)"
                     "<architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi>{}</feature></target>",
                     register_file({}, {}).xml);
}

std::string register_bytes(pmu::Thread& thread) {
  return register_file(thread.registers().raw, read_vector_state(thread.task().tid())).bytes;
}

int gdb_signal(int signal) {
  constexpr int unknown = 143;
  constexpr std::array<int, 33> by_linux_number = {0,  1,  2,  3,  4,  5,       6,  10, 8,  9,  30,
                                                   11, 31, 13, 14, 15, unknown, 20, 19, 17, 18, 21,
                                                   22, 16, 24, 25, 26, 27,      28, 23, 32, 12, 77};
  constexpr int realtime_33 = 45;
  constexpr int realtime_64 = 78;
  if (signal < std::ssize(by_linux_number)) return by_linux_number[signal];
  return signal < 64 ? realtime_33 + (signal - 33) : realtime_64;
}

}  // namespace tally::replay
