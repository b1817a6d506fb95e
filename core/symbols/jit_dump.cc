#include "core/symbols/jit_dump.h"

#include <algorithm>
#include <utility>

#include "core/cursor.h"
#include "core/error.h"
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
      lines_.clear();
    }
  }
  return state_ == State::broken ? bytes.size() : used;
}

size_t JitDumpParser::parse_header(Bytes bytes) {
  if (bytes.size() < sizeof(JitFileHeader)) return 0;
  const auto header = Cursor(bytes, "a jitdump").read<JitFileHeader>();
  if (header.magic != jit_dump_magic || header.size < sizeof header) state_ = State::broken;
  if (state_ == State::broken || header.size > bytes.size()) return 0;
  // V8, which signs the header in this way, shifts its lines by the ELF header that `perf inject` puts before the code.
  constexpr uint32_t v8_padding = 0xdead'beef;
  constexpr uint64_t elf_header_size = 0x40;
  line_bias_ = header.padding == v8_padding ? elf_header_size : 0;
  state_ = State::in_records;
  return header.size;
}

void JitDumpParser::parse_record(uint32_t kind, Bytes body, const Handlers& handlers) {
  Cursor cursor(body, "a jitdump");
  if (kind == jit_code_load) {
    const auto load = cursor.read<JitCodeLoad>();
    RuntimeSymbol symbol{{{load.address}, {load.address + load.size}}, demangle(cursor.read_c_string()), "[jit]"};
    if (lines_start_ == symbol.range.begin) symbol.lines = std::exchange(lines_, {});
    if (symbol.range.begin < symbol.range.end) handlers.loaded(std::move(symbol));
  } else if (kind == jit_code_move) {
    const auto move = cursor.read<JitCodeMove>();
    handlers.moved({move.from}, {move.to});
  } else if (kind == jit_debug_info) {
    lines_.clear();
    lines_start_ = {cursor.read<uint64_t>()};
    std::shared_ptr<const std::string> file = std::make_shared<std::string>();
    for (auto left = cursor.read<uint64_t>(); left > 0; --left) {
      const auto entry = cursor.read<JitDebugEntry>();
      // The byte 0xff stands for the previous entry's file.
      const std::string_view name = cursor.read_c_string();
      if (name != "\xff" && name != *file) file = std::make_shared<std::string>(name);
      lines_.push_back({entry.address - line_bias_ - lines_start_.value, entry.line, file});
    }
    std::ranges::stable_sort(lines_, {}, &RuntimeLine::offset);
  }
}

}  // namespace tally::symbols
