#include "core/symbols/jit_dump.h"

#include <algorithm>
#include <utility>

#include "core/cursor.h"
#include "core/error.h"
#include "core/escape.h"
#include "core/files.h"
#include "core/symbols/names.h"

namespace tally::symbols {
namespace {

struct JitFileHeader {
  uint32_t magic, version, size, machine, padding, pid;
  uint64_t time, flags;
};

struct JitRecordHeader {
  uint32_t kind, size;
  uint64_t time;
};

struct JitCodeLoad {
  uint32_t pid, tid;
  uint64_t mapped_at, address, size, index;
};

struct JitCodeMove {
  uint32_t pid, tid;
  uint64_t mapped_at, from, to, size, index;
};

struct JitDebugEntry {
  uint64_t address;
  uint32_t line, column;
};

enum JitRecordKind : uint32_t { jit_code_load, jit_code_move, jit_debug_info };

constexpr uint32_t jit_dump_magic = 0x4a69'5444;

// "/a/b.js" for "JS:*f /a/b.js:2:9".
std::string_view script_of_v8_function(std::string_view name) {
  for (int number = 0; number < 2; ++number) name = name.substr(0, name.rfind(':'));
  return name.find(" /") == std::string_view::npos ? "" : name.substr(name.find(" /") + 1);
}

// Whether each entry has the same bytes where a name of that length would be.
bool has_one_name(std::string_view entries, uint64_t count, size_t length) {
  const size_t stride = sizeof(JitDebugEntry) + length + 1;
  if (length == 0 || entries.size() / stride != count) return false;
  const auto name = [&](size_t index) { return entries.substr(index * stride + sizeof(JitDebugEntry), length + 1); };
  for (size_t i = 0; i < count; ++i) {
    if (name(i) != name(0) || name(i).back() != '\0') return false;
  }
  return true;
}

// V8 shifts its addresses by the ELF header that `perf inject` puts before the code. And in Node 20 the start of a
// script's name is overwritten with stray bytes, so the function's name has to supply it.
std::vector<RuntimeLine> parse_jit_lines(Bytes record, const RuntimeSymbol& symbol, bool is_from_v8) try {
  constexpr uint64_t elf_header_size = 0x40;
  Cursor cursor(record, "a jitdump");
  if (record.empty() || cursor.read<uint64_t>() != symbol.range.begin.value) return {};
  const auto count = cursor.read<uint64_t>();
  auto file = std::make_shared<const std::string>(is_from_v8 ? script_of_v8_function(symbol.name) : "");
  const bool knows_file = has_one_name(as_text(record.subspan(cursor.position())), count, file->size());
  std::vector<RuntimeLine> lines;
  while (lines.size() < count) {
    const auto entry = cursor.read<JitDebugEntry>();
    const std::string_view name = knows_file ? as_text(cursor.take(file->size() + 1)) : cursor.read_c_string();
    // The byte 0xff stands for the previous entry's file.
    if (!knows_file && name != "\xff" && name != *file) file = std::make_shared<const std::string>(name);
    const uint64_t offset = entry.address - (is_from_v8 ? elf_header_size : 0) - symbol.range.begin.value;
    if (offset > symbol.range.size() || printable(*file) != *file) return {};
    lines.push_back({offset, entry.line, file});
  }
  std::ranges::stable_sort(lines, {}, &RuntimeLine::offset);
  return lines;
} catch (const Error&) {
  return {};
}

}  // namespace

bool is_jit_dump(std::string_view path) { return path.ends_with(".dump") && base_name(path).starts_with("jit-"); }

size_t JitDumpParser::parse(Bytes bytes, const Handlers& handlers) {
  size_t used = state_ == State::at_start ? parse_header(bytes) : 0;
  while (state_ == State::in_records && bytes.size() - used >= sizeof(JitRecordHeader)) {
    Cursor cursor(bytes.subspan(used), "a jitdump");
    const auto header = cursor.read<JitRecordHeader>();
    if (header.size < sizeof header) state_ = State::broken;
    if (state_ == State::broken || header.size > bytes.size() - used) break;
    used += header.size;
    try {
      parse_record(header.kind, cursor.take(header.size - sizeof header), handlers);
    } catch (const Error&) {
      debug_info_.clear();
    }
  }
  return state_ == State::broken ? bytes.size() : used;
}

size_t JitDumpParser::parse_header(Bytes bytes) {
  if (bytes.size() < sizeof(JitFileHeader)) return 0;
  const auto header = Cursor(bytes, "a jitdump").read<JitFileHeader>();
  if (header.magic != jit_dump_magic || header.size < sizeof header) state_ = State::broken;
  if (state_ == State::broken || header.size > bytes.size()) return 0;
  constexpr uint32_t v8_padding = 0xdead'beef;
  is_from_v8_ = header.padding == v8_padding;
  state_ = State::in_records;
  return header.size;
}

void JitDumpParser::parse_record(uint32_t kind, Bytes body, const Handlers& handlers) {
  Cursor cursor(body, "a jitdump");
  if (kind == jit_code_load) {
    const auto load = cursor.read<JitCodeLoad>();
    RuntimeSymbol symbol{{{load.address}, {load.address + load.size}}, demangle(cursor.read_c_string()), "[jit]"};
    symbol.lines = parse_jit_lines(as_bytes(std::exchange(debug_info_, {})), symbol, is_from_v8_);
    if (symbol.range.begin < symbol.range.end) handlers.loaded(std::move(symbol));
  } else if (kind == jit_code_move) {
    const auto move = cursor.read<JitCodeMove>();
    handlers.moved({move.from}, {move.to});
  } else if (kind == jit_debug_info) {
    debug_info_ = as_text(body);
  }
}

}  // namespace tally::symbols
