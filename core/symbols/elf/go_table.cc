#include "core/symbols/elf/go_table.h"

#include "core/cursor.h"
#include "core/error.h"

namespace tally::symbols {
namespace {

constexpr uint32_t go_1_18_magic = 0xfffffff0;
constexpr uint32_t go_1_20_magic = 0xfffffff1;
constexpr uint8_t go_top_frame_flag = 1;
constexpr uint8_t go_writes_sp_flag = 2;

Cursor go_cursor(Bytes bytes, uint64_t position) {
  Cursor cursor(bytes, ".gopclntab");
  cursor.seek(position);
  return cursor;
}

}  // namespace

std::unique_ptr<GoTable> GoTable::open(ElfFile& file) {
  const Section* table = file.section(".gopclntab");
  if (table == nullptr) table = file.section(".data.rel.ro.gopclntab");
  const Section* text = file.section(".text");
  if (table == nullptr || text == nullptr) return nullptr;
  return std::make_unique<GoTable>(file.contents(table), text->header.sh_addr);
}

GoTable::GoTable(Bytes table, Vaddr text_start) {
  Cursor header = go_cursor(table, 0);
  const auto magic = header.read<uint32_t>();
  if (magic != go_1_18_magic && magic != go_1_20_magic) throw Error(".gopclntab is from a Go before 1.18, or unknown");
  has_start_line_ = magic == go_1_20_magic;
  header.skip(2);
  instruction_unit_ = header.read<uint8_t>();
  header.skip(1);
  count_ = header.read<uint64_t>();
  header.skip(8);
  const auto declared_start = header.read<uint64_t>();
  text_start_ = declared_start != 0 ? declared_start : text_start;
  for (Bytes* part : {&names_, &unit_files_, &file_names_, &pc_tables_, &functions_}) {
    Cursor cursor = go_cursor(table, header.read<uint64_t>());
    *part = cursor.take(cursor.remaining());
  }
  if (count_ >= functions_.size() / 8) throw Error(".gopclntab is cut short");
}

Vaddr GoTable::start_of(uint64_t index) const {
  return text_start_ + go_cursor(functions_, index * 8).read<uint32_t>();
}

GoTable::Function GoTable::function(uint64_t index) const {
  Cursor record = go_cursor(functions_, go_cursor(functions_, index * 8 + 4).read<uint32_t>());
  record.skip(4);
  Function result{string_at(names_, record.read<uint32_t>()), start_of(index), start_of(index + 1)};
  record.skip(8);
  result.frame_sizes = record.read<uint32_t>();
  result.files = record.read<uint32_t>();
  result.lines = record.read<uint32_t>();
  record.skip(4);
  result.first_file = record.read<uint32_t>();
  record.skip(has_start_line_ ? 5 : 1);
  const auto flags = record.read<uint8_t>();
  result.outermost = (flags & go_top_frame_flag) != 0;
  result.switches_stack = (flags & go_writes_sp_flag) != 0;
  return result;
}

void GoTable::add_symbols(std::vector<Symbol>& symbols) const {
  for (uint64_t i = 0; i < count_; ++i) {
    const Function found = function(i);
    if (found.name.empty() || found.end <= found.start) continue;
    symbols.push_back({found.name, {}, found.start, found.end - found.start});
  }
}

std::optional<GoTable::Function> GoTable::function_at(Vaddr address) const {
  if (count_ == 0 || address < start_of(0) || address >= start_of(count_)) return std::nullopt;
  uint64_t low = 0;
  for (uint64_t high = count_; high - low > 1;) {
    const uint64_t middle = (low + high) / 2;
    (start_of(middle) <= address ? low : high) = middle;
  }
  return function(low);
}

// A table is pairs of a zigzag change of value and a count of instructions for which the value holds.
std::optional<int64_t> GoTable::value_at(uint32_t table, Vaddr start, Vaddr address) const {
  if (table == 0) return std::nullopt;
  Cursor cursor = go_cursor(pc_tables_, table);
  uint64_t value = UINT64_MAX;
  for (Vaddr pc = start; pc <= address;) {
    const uint64_t change = cursor.read_uleb128();
    if (change == 0 && pc != start) return std::nullopt;
    value += (change & 1) != 0 ? ~(change >> 1) : change >> 1;
    pc += cursor.read_uleb128() * instruction_unit_;
  }
  // Go's values have 32 bits, which leaves callers room to add to them.
  return static_cast<int32_t>(value);
}

std::optional<int64_t> GoTable::frame_size(const Function& function, Vaddr address) const {
  return value_at(function.frame_sizes, function.start, address);
}

Vaddr GoTable::after_stack_check(const Function& function) const {
  // The check comes just before the frame is made, and a function with no frame has none.
  constexpr uint64_t longest_check = 128;
  for (Vaddr address = function.start; address < std::min(function.end, function.start + longest_check); ++address) {
    if (frame_size(function, address).value_or(0) != 0) return address;
  }
  return function.start;
}

void GoTable::locate(const Function& function, Vaddr address, Frame& frame) const {
  const int64_t file = value_at(function.files, function.start, address).value_or(-1);
  const int64_t line = value_at(function.lines, function.start, address).value_or(-1);
  if (file < 0 || line < 0) return;
  const uint64_t index = function.first_file + static_cast<uint64_t>(file);
  frame.file = string_at(file_names_, go_cursor(unit_files_, index * 4).read<uint32_t>());
  frame.line = static_cast<uint32_t>(line);
}

}  // namespace tally::symbols
