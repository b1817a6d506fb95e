// What a module's tables are made of. Every string_view here lives as long as the Module that gave it.
#pragma once

#include <cstdint>
#include <string_view>

namespace tally::symbols {

// An address as the linker assigned it, which is what nm and objdump show. Add the load bias to get an Address.
using Vaddr = uint64_t;

enum class Architecture { x86_64, aarch64, other };

#if defined(__x86_64__)
inline constexpr Architecture host_architecture = Architecture::x86_64;
#else
inline constexpr Architecture host_architecture = Architecture::aarch64;
#endif

constexpr std::string_view to_string(Architecture architecture) {
  if (architecture == Architecture::other) return "other";
  return architecture == Architecture::x86_64 ? "x86_64" : "aarch64";
}

// A PT_LOAD header.
struct Segment {
  Vaddr address = 0;
  uint64_t memory_size = 0;
  uint64_t file_offset = 0;
  uint64_t file_size = 0;
  bool executable = false;
  bool writable = false;
};

enum class SymbolKind : uint8_t {
  function,
  ifunc,     // the address is that of a resolver, which returns the function's address when it is called
  label,     // a place in code with no type, as assembly leaves them
  plt_stub,  // named "puts@plt"
  unnamed,   // stripped code, bounded by its unwind entry and named "libz.so.1+0x3a40"
  data,
  tls,  // the address is an offset in each thread's block
};

enum class Binding : uint8_t { global, weak, local };

struct Symbol {
  std::string_view name;     // as the linker knows it, with no version
  std::string_view version;  // "GLIBC_2.14", or empty
  Vaddr address = 0;
  uint64_t size = 0;  // code that declares none reaches to whatever comes next
  SymbolKind kind = SymbolKind::function;
  Binding binding = Binding::global;
  bool exported = false;     // in the dynamic symbol table
  bool old_version = false;  // kept for old programs: new ones cannot link to it

  bool is_code() const { return kind != SymbolKind::data && kind != SymbolKind::tls; }
  bool contains(Vaddr place) const { return place - address < size; }
};

// A symbol that another module must supply.
struct Import {
  std::string_view name;
  std::string_view version;
  std::string_view library;  // the one that the version belongs to, or empty
  bool weak = false;
};

// One function that is active at an address.
struct Frame {
  std::string_view function;      // as function_name() gives it; never empty
  std::string_view linkage_name;  // empty if unknown
  std::string_view file;          // empty if unknown
  uint32_t line = 0;              // 0 if unknown. Outside the innermost frame, the line of the inlined call
  bool inlined = false;           // into the next frame
};

// Where a copy of a function that was inlined into another begins.
struct InlinedEntry {
  Vaddr address = 0;
  std::string_view function;
};

struct LineMatch {
  Vaddr address = 0;
  std::string_view file;
  uint32_t line = 0;
  bool optimised = false;
};

}  // namespace tally::symbols
