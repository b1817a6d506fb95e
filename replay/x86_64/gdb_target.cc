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

constexpr size_t xsave_header_at = 512;
constexpr size_t upper_halves_at = 576;

// FXSAVE keeps one bit for each register, where gdb expects two, of which 3 means empty.
uint32_t full_tag_word(uint16_t abridged) {
  uint32_t tags = 0;
  for (size_t i = 0; i < x87_registers; ++i) tags |= (abridged >> i & 1) != 0 ? 0 : 3U << (2 * i);
  return tags;
}

uint16_t abridged_tag_word(uint32_t tags) {
  unsigned abridged = 0;
  for (size_t i = 0; i < x87_registers; ++i) abridged |= (tags >> (2 * i) & 3) == 3 ? 0 : 1U << i;
  return static_cast<uint16_t>(abridged);
}

// One list gives the description and the place of each value, so that they cannot disagree.
class RegisterFile {
 public:
  struct Slot {
    std::string name;
    std::string_view type;
    size_t size = 0;        // as gdb has it
    std::span<char> bytes;  // the low ones; the rest are zero
    std::string_view feature;
  };

  RegisterFile(const user_regs_struct& raw, std::string state)
      : raw_(raw), state_size_(state.size()), state_(std::move(state)) {
    state_.resize(std::max(state_size_, upper_halves_at + vector_registers * vector_size));
    std::memcpy(&fpu_, state_.data(), sizeof fpu_);
    tags_ = full_tag_word(fpu_.ftw);
    add_core();
    feature_ = "sse";
    for (size_t i = 0; i < vector_registers; ++i)
      add(fmt::format("xmm{}", i), "vec128", &fpu_.xmm_space[4 * i], vector_size);
    add_word("mxcsr", fpu_.mxcsr);
    feature_ = "linux";
    add("orig_rax", "int64", &raw_.orig_rax, 8);
    feature_ = "segments";
    add("fs_base", "int64", &raw_.fs_base, 8);
    add("gs_base", "int64", &raw_.gs_base, 8);
    feature_ = "avx";
    for (size_t i = 0; i < vector_registers; ++i)
      add(fmt::format("ymm{}h", i), "uint128", &state_[upper_halves_at + i * vector_size], vector_size);
  }
  RegisterFile(const RegisterFile&) = delete;
  RegisterFile& operator=(const RegisterFile&) = delete;

  std::span<const Slot> slots() const { return slots_; }

  void store(process::Task& task) {
    copy_registers({raw_}, task.change_registers());
    fpu_.ftw = abridged_tag_word(tags_);
    fpu_.mxcsr &= fpu_.mxcr_mask;
    std::memcpy(state_.data(), &fpu_, sizeof fpu_);
    // The header says which parts are not in their initial state.
    constexpr char x87_sse_and_avx = 7;
    constexpr char x87_and_sse = 3;
    state_[xsave_header_at] |= state_size_ > upper_halves_at ? x87_sse_and_avx : x87_and_sse;
    write_vector_state(task.tid(), state_.substr(0, state_size_));
  }

 private:
  void add(std::string name, std::string_view type, void* value, size_t size) {
    slots_.push_back({std::move(name), type, size, {static_cast<char*>(value), size}, feature_});
  }
  template <typename T>
  void add_word(std::string name, T& value, std::string_view type = "int32") {
    add(std::move(name), type, &value, std::min<size_t>(sizeof value, 4));
    slots_.back().size = 4;
  }

  void add_core() {
    for (const auto& [name, member] : general_registers()) {
      const bool is_frame = member == &user_regs_struct::rsp || member == &user_regs_struct::rbp;
      add(name, member == &user_regs_struct::rip ? "code_ptr" : (is_frame ? "data_ptr" : "int64"), &(raw_.*member), 8);
    }
    add_word("eflags", raw_.eflags, "flags");
    add_word("cs", raw_.cs);
    add_word("ss", raw_.ss);
    add_word("ds", raw_.ds);
    add_word("es", raw_.es);
    add_word("fs", raw_.fs);
    add_word("gs", raw_.gs);
    for (size_t i = 0; i < x87_registers; ++i) add(fmt::format("st{}", i), "i387_ext", &fpu_.st_space[4 * i], x87_size);
    add_word("fctrl", fpu_.cwd);
    add_word("fstat", fpu_.swd);
    add_word("ftag", tags_);
    // The last instruction's address would be one in the code cache.
    for (const char* name : {"fiseg", "fioff", "foseg", "fooff"}) slots_.push_back({name, "int32", 4, {}, feature_});
    add_word("fop", fpu_.fop);
  }

  user_regs_struct raw_;
  size_t state_size_;
  std::string state_;
  user_fpregs_struct fpu_{};
  uint32_t tags_ = 0;
  std::string_view feature_ = "core";
  std::vector<Slot> slots_;
};

}  // namespace

std::string target_description() {
  std::string xml = R"(<?xml version="1.0"?><!DOCTYPE target SYSTEM "gdb-target.dtd"><target>)"
                    "<architecture>i386:x86-64</architecture><osabi>GNU/Linux</osabi>";
  const RegisterFile file({}, {});
  std::string_view feature;
  for (const RegisterFile::Slot& slot : file.slots()) {
    if (slot.feature != feature) {
      const std::string_view types = slot.feature == "core" ? flags_type : (slot.feature == "sse" ? vector_type : "");
      xml += fmt::format(R"({}<feature name="org.gnu.gdb.i386.{}">{})", feature.empty() ? "" : "</feature>",
                         slot.feature, types);
      feature = slot.feature;
    }
    xml += fmt::format(R"(<reg name="{}" bitsize="{}" type="{}"/>)", slot.name, slot.size * 8, slot.type);
  }
  return xml + "</feature></target>";
}

std::vector<std::string> load_registers(pmu::Thread& thread, std::optional<long> call) {
  user_regs_struct raw = thread.registers().raw;
  raw.orig_rax = call.value_or(-1);
  const RegisterFile file(raw, read_vector_state(thread.task().tid()));
  std::vector<std::string> values;
  for (const RegisterFile::Slot& slot : file.slots())
    values.emplace_back(slot.bytes.begin(), slot.bytes.end()).resize(slot.size);
  return values;
}

std::optional<uint64_t> register_value(pmu::Thread& thread, size_t number) {
  if (number < general_registers().size()) return general_registers()[number].in(thread.registers());
  const std::vector<std::string> values = load_registers(thread);
  uint64_t value = 0;
  if (number >= values.size() || values[number].size() > sizeof value) return std::nullopt;
  std::memcpy(&value, values[number].data(), values[number].size());
  return value;
}

std::span<const size_t> frame_registers() {
  static constexpr std::array<size_t, 3> rbp_rsp_and_rip = {6, 7, 16};
  return rbp_rsp_and_rip;
}

bool store_registers(process::Task& task, size_t first, std::string_view bytes) {
  RegisterFile file(task.registers().raw, read_vector_state(task.tid()));
  for (size_t number = first; !bytes.empty(); ++number) {
    if (number >= file.slots().size() || bytes.size() < file.slots()[number].size) return false;
    const RegisterFile::Slot& slot = file.slots()[number];
    const bool is_selector = slot.name.size() == 2 && slot.name[1] == 's';
    if (!is_selector) bytes.copy(slot.bytes.data(), slot.bytes.size());
    bytes.remove_prefix(slot.size);
  }
  file.store(task);
  return true;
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
