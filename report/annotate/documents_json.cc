#include "core/json.h"
#include "core/symbols/elf/elf_file.h"
#include "core/symbols/names.h"
#include "report/annotate/annotate.h"
#include "report/annotate/documents.h"

namespace tally::annotate {
namespace {

constexpr int listing_schema = 1;

Json element(Vaddr address) { return hex(Address{address}); }
Json element(const Place& place) { return {{"function", place.function}, {"file", place.file}, {"line", place.line}}; }
Json element(const Hint& hint) { return {{"id", hint.id}, {"text", hint.text}}; }
Json element(const ListedSymbol& listed);
Json element(const symbols::Import& import);
Json element(const Variable& variable);
Json element(const AnnotatedEvent& event);
Json element(const SourceLine& line);
Json element(const SourceExcerpt& source);
Json element(const Neighbour& neighbour);
Json element(const Listing& listing);

template <typename T>
Json elements(const std::vector<T>& items) {
  Json array = Json::array();
  for (const T& item : items) array.push_back(element(item));
  return array;
}

template <typename T>
void set_if_known(Json& object, const char* key, const std::optional<T>& value) {
  if (value) object[key] = *value;
}

void set_costs(Json& object, const Costs& self, const Costs& called) {
  if (!self.empty()) object["self"] = self;
  if (!called.empty()) object["called"] = called;
}

Json instruction_element(const ListedInstruction& listed, Vaddr function) {
  constexpr std::string_view flows[] = {"other", "call", "jump", "branch", "return"};
  const Instruction& code = listed.code;
  Json object = {{"address", element(code.address)},
                 {"offset", code.address - function},
                 {"bytes", symbols::hex_bytes(code.bytes)},
                 {"mnemonic", code.mnemonic},
                 {"operands", code.operands},
                 {"kind", flows[static_cast<size_t>(code.flow)]}};
  if (code.target) object["target"] = element(*code.target);
  if (!listed.symbol.empty()) object["symbol"] = listed.symbol;
  object["frames"] = elements(listed.frames);
  object["reads"] = code.reads;
  object["writes"] = code.writes;
  object["depends_on"] = elements(listed.depends_on);
  object["hints"] = elements(listed.hints);
  set_costs(object, listed.self, listed.called);
  set_if_known(object, "executions", listed.executions);
  set_if_known(object, "taken", listed.taken);
  set_if_known(object, "not_taken", listed.not_taken());
  if (!listed.self.empty()) object["hot"] = listed.hot;
  return object;
}

Json element(const SourceLine& line) {
  Json object = {{"line", line.number}, {"has_code", line.has_code}};
  set_if_known(object, "text", line.text);
  set_costs(object, line.self, line.called);
  return object;
}

Json element(const SourceExcerpt& source) {
  return {{"path", source.path},
          {"found", source.found ? Json(*source.found) : Json()},
          {"newer_than_binary", source.newer_than_binary},
          {"lines", elements(source.lines)}};
}

Json element(const Neighbour& neighbour) {
  Json object = {{"name", neighbour.name}, {"module", neighbour.module}, {"address", element(neighbour.address)}};
  set_if_known(object, "costs", neighbour.costs);
  set_if_known(object, "calls", neighbour.calls);
  return object;
}

Json element(const Listing& listing) {
  Json object = {{"name", listing.name},     {"linkage_name", listing.linkage_name},
                 {"module", listing.module}, {"address", element(listing.address)},
                 {"size", listing.size},     {"disassembled", listing.disassembled}};
  set_costs(object, listing.self, {});
  if (!listing.self.empty()) object["self_error"] = listing.self_error;
  set_if_known(object, "total", listing.total);
  Json instructions = Json::array();
  for (const ListedInstruction& listed : listing.instructions) {
    instructions.push_back(instruction_element(listed, listing.address));
  }
  object["instructions"] = std::move(instructions);
  object["sources"] = elements(listing.sources);
  object["callers"] = elements(listing.callers);
  object["callees"] = elements(listing.callees);
  return object;
}

Json element(const AnnotatedEvent& event) {
  return {{"name", event.name},     {"unit", event.unit == trace::Unit::count ? "count" : "nanoseconds"},
          {"engine", event.engine}, {"quality", tally::to_string(event.quality)},
          {"total", event.total},   {"lost", event.lost}};
}

Json element(const ListedSymbol& listed) {
  const symbols::Symbol& symbol = listed.symbol;
  return {{"name", listed.name},
          {"linkage_name", symbol.name},
          {"version", symbol.version},
          {"address", element(symbol.address)},
          {"size", symbol.size},
          {"kind", to_string(symbol.kind)},
          {"binding", to_string(symbol.binding)},
          {"section", listed.section}};
}

Json element(const symbols::Import& import) {
  return {{"name", symbols::demangle(import.name)},
          {"linkage_name", import.name},
          {"version", import.version},
          {"library", import.library},
          {"weak", import.weak}};
}

Json element(const Variable& variable) {
  return {{"name", variable.name},
          {"address", element(variable.address)},
          {"size", variable.size},
          {"section", variable.section},
          {"thread_local", variable.thread_local_offset},
          {"bytes", symbols::hex_bytes(variable.bytes)}};
}

Json file_element(const FileFacts& file) {
  return {{"path", file.path},
          {"architecture", symbols::to_string(file.architecture)},
          {"build_id", file.build_id},
          {"entry", element(file.entry)},
          {"has_symbol_table", file.has_symbol_table},
          {"has_debug_info", file.has_debug_info},
          {"debug_file", file.debug_file},
          {"debug_hint", file.debug_hint}};
}

Json to_json(const Annotation& annotation) {
  constexpr std::string_view contents[] = {"samples", "exact-paths", "exact-flat"};
  return {{"schema", listing_schema},
          {"trace", annotation.trace},
          {"content", contents[static_cast<size_t>(annotation.content)]},
          {"events", elements(annotation.events)},
          {"functions", elements(annotation.functions)},
          {"notes", annotation.notes}};
}

Json to_json(const SymbolLists& lists) {
  return {{"schema", listing_schema},     {"file", file_element(lists.file)}, {"code", elements(lists.code)},
          {"data", elements(lists.data)}, {"labels", elements(lists.labels)}, {"imports", elements(lists.imports)},
          {"notes", lists.notes}};
}

Json to_json(const Inspection& inspection) {
  return {{"schema", listing_schema},
          {"file", file_element(inspection.file)},
          {"functions", elements(inspection.functions)},
          {"variables", elements(inspection.variables)},
          {"notes", inspection.notes}};
}

}  // namespace

std::string_view to_string(symbols::SymbolKind kind) {
  constexpr std::string_view names[] = {"function", "ifunc", "label", "plt", "unnamed", "data", "tls"};
  return names[static_cast<size_t>(kind)];
}

std::string_view to_string(symbols::Binding binding) {
  constexpr std::string_view names[] = {"global", "weak", "local"};
  return names[static_cast<size_t>(binding)];
}

std::string to_json_text(const Annotation& annotation) { return dump_json(to_json(annotation)) + "\n"; }
std::string to_json_text(const SymbolLists& lists) { return dump_json(to_json(lists)) + "\n"; }
std::string to_json_text(const Inspection& inspection) { return dump_json(to_json(inspection)) + "\n"; }

Json Annotator::annotate(std::string_view name, std::string_view module) { return to_json(annotation(name, module)); }

Json Annotator::code(const std::vector<uint64_t>& functions) {
  Json listings = Json::object();
  for (const uint64_t function : functions) {
    std::vector<std::string> notes;
    Json listing = element(bare_listing(function, notes));
    listing["notes"] = notes;
    listings[std::to_string(function)] = std::move(listing);
  }
  return listings;
}

Json Inspector::symbols(std::string_view filter) { return to_json(symbol_lists(filter)); }
Json Inspector::show(std::string_view name) { return to_json(inspection(name)); }

}  // namespace tally::annotate
