#include "core/symbols/module.h"

#include <fcntl.h>
#include <sys/auxv.h>

#include "core/files.h"
#include "core/symbols/dwarf/debug_info.h"
#include "core/symbols/elf/debug_files.h"
#include "core/symbols/module_state.h"
#include "core/symbols/names.h"
#include "core/symbols/paths.h"

namespace tally::symbols {

Module::Module(std::unique_ptr<State> state) : state_(std::move(state)) {
  if (segments().empty()) {
    throw Error(path() + " has nothing to load: it is an object file, or is damaged",
                "name a linked program or shared library");
  }
}

Module::~Module() = default;

std::unique_ptr<Module> Module::open(const std::string& path) {
  return open(open_file(path, O_RDONLY | O_NONBLOCK), path);
}

std::unique_ptr<Module> Module::open(Fd file, std::string path) {
  return std::unique_ptr<Module>(
      new Module(std::make_unique<State>(std::make_unique<ElfFile>(std::move(file), std::move(path)))));
}

std::unique_ptr<Module> Module::from_bytes(std::vector<uint8_t> image, std::string name) {
  return std::unique_ptr<Module>(
      new Module(std::make_unique<State>(std::make_unique<ElfFile>(std::move(image), std::move(name)))));
}

std::unique_ptr<Module> open_own_vdso() {
  const auto* start = reinterpret_cast<const uint8_t*>(::getauxval(AT_SYSINFO_EHDR));
  if (start == nullptr) return nullptr;
  // The section headers come last in the image.
  const auto header = Cursor({start, sizeof(Elf64_Ehdr)}, "the vDSO").read<Elf64_Ehdr>();
  return Module::from_bytes({start, start + header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr)}, "[vdso]");
}

const std::string& Module::path() const { return state_->tables.file().path(); }
Architecture Module::architecture() const { return state_->tables.file().architecture(); }
const std::string& Module::build_id() const { return state_->tables.file().build_id(); }
Vaddr Module::entry_point() const { return state_->tables.file().entry_point(); }
uint64_t Module::modification_time() const { return state_->tables.file().modification_time(); }
Bytes Module::image() const { return state_->tables.file().image(); }
bool Module::is_stale() const { return state_->tables.file().is_stale(); }
std::span<const Segment> Module::segments() const { return state_->tables.file().segments(); }
Bytes Module::bytes_at(Vaddr address, uint64_t size) const { return state_->tables.file().bytes_at(address, size); }
std::span<const Symbol> Module::symbols() { return state_->tables.symbols().all(); }
const Symbol* Module::data_at(Vaddr address) { return state_->tables.symbols().data_at(address); }
bool Module::has_symbol_table() { return state_->tables.has_symbol_table(); }
const std::vector<std::string>& Module::notes() const { return state_->tables.notes().all(); }
UnwindTable& Module::unwind_table() { return state_->unwind_table; }

bool Module::is_outermost(Vaddr address) { return unwind_table().rule_at(address).kind == UnwindRule::Kind::outermost; }

std::optional<Vaddr> Module::address_of_offset(uint64_t file_offset) const {
  for (const Segment& segment : segments()) {
    const uint64_t distance = file_offset - segment.file_offset;
    if (distance < segment.file_size) return segment.address + distance;
  }
  return std::nullopt;
}

std::optional<uint64_t> Module::offset_of_address(Vaddr address) const {
  for (const Segment& segment : segments()) {
    const uint64_t distance = address - segment.address;
    if (distance < segment.file_size) return segment.file_offset + distance;
  }
  return std::nullopt;
}

std::optional<uint64_t> Module::load_bias(Address start, uint64_t file_offset, bool executable) const {
  // The smallest page size is tried first, since a larger one takes in more segments.
  for (const uint64_t page : {4096, 65536}) {
    for (const bool same_permission : {true, false}) {
      for (const Segment& segment : segments()) {
        if ((segment.executable == executable) != same_permission) continue;
        if (align_down(segment.file_offset, page) <= file_offset &&
            file_offset < segment.file_offset + segment.file_size) {
          return start.value - file_offset - (segment.address - segment.file_offset);
        }
      }
    }
  }
  return std::nullopt;
}

std::string_view Module::section_at(Vaddr address) const {
  const Section* section = state_->tables.file().section_at(address);
  return section != nullptr ? section->name : "";
}

std::vector<Import> Module::imports() {
  std::vector<Import> imports;
  state_->tables.attempt([&] { imports = DynamicSymbols(state_->tables.file()).imports(); });
  return imports;
}

std::string_view Module::slot_target(Vaddr slot) {
  const auto& slots = state_->tables.slots();
  const auto found = slots.find(slot);
  if (found == slots.end()) return {};
  if (!found->second.name.empty()) return found->second.name;
  const Symbol* resolver = function_at(found->second.resolver);
  return resolver != nullptr ? resolver->name : "";
}

std::string_view Module::State::place_name(Vaddr address) {
  return tables.strings().keep(fmt::format("{}+{:#x}", base_name(tables.file().path()), address));
}

std::string_view Module::State::display_name(const Symbol& symbol) {
  std::string_view& name = display_names[symbol.name.data()];
  if (!name.empty()) return name;
  // Go's names have dots of their own, and its linker marks assembly functions with a suffix.
  if (const GoTable* go = tables.go()) {
    tables.attempt([&] {
      if (const auto function = go->function_at(symbol.address)) name = function->name;
    });
  }
  if (!name.empty()) return name;
  std::string text = function_name(symbol.name);
  return name = tables.strings().keep(has_unnumbered_closure(text) ? closure_name(symbol, text) : std::move(text));
}

std::string Module::State::closure_name(const Symbol& symbol, const std::string& shared_name) {
  std::vector<Frame> frames;
  if (DebugInfo* debug = tables.debug_info()) debug->add_frames(symbol.address, frames);
  if (!frames.empty() &&
      frames.back().linkage_name == symbol.name.substr(0, symbol.name.size() - clone_suffix(symbol.name).size())) {
    return std::string(frames.back().function);
  }
  // Only their hashes differ, so they are numbered by address.
  if (closure_numbers.empty()) {
    std::unordered_map<std::string, size_t> counts;
    for (const Symbol& other : tables.symbols().all()) {
      if (other.name.find("closure") == std::string_view::npos || closure_numbers.contains(other.name)) continue;
      closure_numbers[other.name] = ++counts[function_name(other.name)];
    }
  }
  const size_t number = closure_numbers[symbol.name];
  return number > 1 ? fmt::format("{} #{}", shared_name, number) : shared_name;
}

const Symbol* Module::function_at(Vaddr address) {
  if (const Symbol* symbol = state_->tables.symbols().code_at(address)) return symbol;
  std::optional<FrameEntry> entry;
  state_->tables.attempt([&] { entry = state_->tables.eh_frames().entry_at(address); });
  if (!entry) return nullptr;
  Symbol& symbol = state_->unnamed_functions[entry->start];
  if (symbol.name.empty()) {
    const std::string_view name = entry->start == entry_point() && state_->tables.file().is_program()
                                      ? "_start"
                                      : state_->place_name(entry->start);
    symbol = {name, {}, entry->start, entry->end - entry->start, SymbolKind::unnamed, Binding::local};
  }
  return &symbol;
}

void Module::frames_at(Vaddr address, std::vector<Frame>& frames) {
  frames.clear();
  ModuleTables& tables = state_->tables;
  if (DebugInfo* debug = tables.debug_info()) debug->add_frames(address, frames);
  if (frames.empty()) {
    frames.emplace_back();
    if (const GoTable* go = tables.go()) {
      tables.attempt([&] {
        if (const auto function = go->function_at(address)) go->locate(*function, address, frames.back());
      });
    }
  }
  // The symbol is preferred to DWARF's name, which for malloc is __GI___libc_malloc.
  Frame& outer = frames.back();
  const Symbol* symbol = function_at(address);
  if (symbol != nullptr && symbol->kind != SymbolKind::unnamed) {
    // GCC gives a static function no linkage name, so copies inlined into itself would otherwise lack its parameters.
    const char* const dwarf_name = outer.function.data();
    for (Frame& frame : frames) {
      if (frame.function.data() == dwarf_name) frame.function = state_->display_name(*symbol);
    }
    outer.linkage_name = symbol->name;
  } else if (outer.function.empty()) {
    outer.function = symbol != nullptr ? symbol->name : state_->place_name(address);
  }
}

std::vector<Frame> Module::frames_at(Vaddr address) {
  std::vector<Frame> frames;
  frames_at(address, frames);
  return frames;
}

bool Module::has_debug_info() { return state_->tables.debug_info() != nullptr || state_->tables.go() != nullptr; }

const std::string& Module::debug_file() {
  static const std::string none;
  const ElfFile* file = state_->tables.debug_file();
  return file != nullptr ? file->path() : none;
}

std::string Module::debug_hint() {
  if (modification_time() == 0 || has_debug_info()) return {};
  return debug_package_hint(real_path(path()), build_id());
}

}  // namespace tally::symbols
