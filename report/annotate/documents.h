// What `tally annotate` and `tally inspect` show. The schemas in docs/schemas/ describe each field.
#pragma once

#include "core/quality.h"
#include "core/trace/trace.h"
#include "report/annotate/hints.h"

namespace tally::annotate {

// One value for each event of a trace; none where there is no trace.
using Costs = std::vector<uint64_t>;

struct Place {
  std::string function;
  std::string file;
  uint32_t line = 0;

  bool operator==(const Place&) const = default;
};

struct ListedInstruction {
  Instruction code;  // without the binary, only its address is known
  std::string symbol;
  std::vector<Place> frames;  // innermost first
  std::vector<Vaddr> depends_on;
  std::vector<Hint> hints;
  Costs self;
  Costs called;
  std::optional<uint64_t> executions;
  std::optional<uint64_t> taken;
  bool hot = false;

  // Only for a conditional branch. Without the binary, that is one which is known to have fallen through.
  std::optional<uint64_t> not_taken() const {
    if (!executions || !taken || (code.flow != Flow::branch && *taken >= *executions)) return std::nullopt;
    return *executions - std::min(*taken, *executions);
  }
};

struct SourceLine {
  uint32_t number = 0;
  std::optional<std::string> text;
  bool has_code = false;
  Costs self;
  Costs called;
};

struct SourceExcerpt {
  std::string path;
  std::optional<std::string> found;
  bool newer_than_binary = false;
  std::vector<SourceLine> lines;
};

// A caller or a callee.
struct Neighbour {
  std::string name;
  std::string module;
  Vaddr address = 0;
  std::optional<Costs> costs;
  std::optional<uint64_t> calls;
};

struct Listing {
  std::string name;
  std::string linkage_name;
  std::string module;
  Vaddr address = 0;
  uint64_t size = 0;
  bool disassembled = false;
  Costs self;
  std::vector<double> self_error;
  std::optional<Costs> total;
  std::vector<ListedInstruction> instructions;
  std::vector<SourceExcerpt> sources;
  std::vector<Neighbour> callers;
  std::vector<Neighbour> callees;
};

struct AnnotatedEvent {
  std::string name;
  trace::Unit unit = trace::Unit::count;
  std::string engine;
  Quality quality = Quality::exact;
  uint64_t total = 0;
  uint64_t lost = 0;
};

struct Annotation {
  std::string trace;
  trace::Content content = trace::Content::samples;
  std::vector<AnnotatedEvent> events;
  std::vector<Listing> functions;
  std::vector<std::string> notes;
};

struct FileFacts {
  std::string path;
  Architecture architecture = Architecture::other;
  std::string build_id;
  Vaddr entry = 0;
  bool has_symbol_table = false;
  bool has_debug_info = false;
  std::string debug_file;
  std::string debug_hint;
};

// Its string_views, and those of the imports, last as long as the Inspector.
struct ListedSymbol {
  std::string name;
  symbols::Symbol symbol;
  std::string_view section;
};

struct SymbolLists {
  FileFacts file;
  std::vector<ListedSymbol> code;
  std::vector<ListedSymbol> data;
  std::vector<ListedSymbol> labels;
  std::vector<symbols::Import> imports;
  std::vector<std::string> notes;
};

struct Variable {
  std::string name;
  Vaddr address = 0;
  uint64_t size = 0;
  std::string section;
  std::vector<uint8_t> bytes;
  bool thread_local_offset = false;
};

struct Inspection {
  FileFacts file;
  std::vector<Listing> functions;
  std::vector<Variable> variables;
  std::vector<std::string> notes;
};

std::string_view to_string(symbols::SymbolKind kind);
std::string_view to_string(symbols::Binding binding);

std::string to_json_text(const Annotation& annotation);
std::string to_json_text(const SymbolLists& lists);
std::string to_json_text(const Inspection& inspection);

}  // namespace tally::annotate
