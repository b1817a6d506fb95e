#include "replay/debug/thread_locals.h"

#include <algorithm>

#include "core/text.h"
#include "replay/debug/link.h"

namespace tally::replay {
namespace {

// In the order of ThreadLocals::Symbol.
constexpr std::array<std::string_view, 4> glibc_symbols = {
    "_thread_db_link_map_l_tls_modid", "_thread_db_link_map_l_tls_offset",
    "_thread_db_rtld_global__dl_tls_dtv_slotinfo_list", "_rtld_global"};

// What each of glibc's _thread_db_ symbols holds.
struct FieldDescription {
  uint32_t bits;
  uint32_t count;
  uint32_t offset;
};

// An element of a thread's table of blocks, or of the loader's table of modules.
struct TwoWords {
  uint64_t first;
  uint64_t second;
};

}  // namespace

std::string ThreadLocals::exchange_symbols(std::string_view message) {
  const std::vector<std::string_view> fields = split(message, ':');
  size_t next = 0;
  if (fields.size() == 2 && !fields[1].empty()) {
    next = std::ranges::find(glibc_symbols, from_hex_digits(fields[1])) - glibc_symbols.begin();
    if (next < symbol_count) symbols_.at(next++) = {parse_unsigned(fields[0], 16).value_or(0)};
  }
  return next < symbol_count ? "qSymbol:" + to_hex_digits(glibc_symbols.at(next)) : "OK";
}

std::optional<Address> ThreadLocals::find_block(const process::Memory& memory, const LoaderState& loader,
                                                Address thread_pointer, Address link_map) const {
  if (!thread_pointer) return std::nullopt;
  const std::vector<LoadedObject> objects = loader.objects();
  if (!link_map || objects.empty() || link_map == objects.front().link_map) {
    // The block ends as near under the thread pointer as its alignment allows.
    const std::optional<Elf64_Phdr> segment = loader.segment(PT_TLS);
    if (!segment) return std::nullopt;
    const Address highest = thread_pointer - segment->p_memsz;
    return highest - (highest.value - segment->p_vaddr) % std::max<uint64_t>(segment->p_align, 1);
  }
  if (const auto offset = static_cast<int64_t>(read_field(memory, link_map, static_offset_field).value_or(0));
      offset > 0)
    return thread_pointer - offset;

  // A library from dlopen gets its block at the thread's first use. The thread's table has its length before it and
  // its generation first, and an entry is stale if the module is of a later generation.
  const uint64_t id = read_field(memory, link_map, module_id_field).value_or(0);
  const Address table = memory.read_value<Address>(thread_pointer + sizeof(Address)).value_or(Address{});
  const auto entry = [&](uint64_t index) {
    return memory.read_value<uint64_t>(table + index * sizeof(TwoWords)).value_or(0);
  };
  if (id == 0 || id > entry(UINT64_MAX) || generation_of(memory, id).value_or(UINT64_MAX) > entry(0))
    return std::nullopt;
  return static_cast<int64_t>(entry(id)) > 0 ? std::optional(Address{entry(id)}) : std::nullopt;
}

std::optional<uint64_t> ThreadLocals::read_field(const process::Memory& memory, Address object, Symbol field) const {
  const auto description = memory.read_value<FieldDescription>(symbols_.at(field));
  return description ? memory.read_value<uint64_t>(object + description->offset) : std::nullopt;
}

// The loader's table is a list of parts. Each has its length and the next part, and then a generation for each module.
std::optional<uint64_t> ThreadLocals::generation_of(const process::Memory& memory, uint64_t module_id) const {
  for (Address part{read_field(memory, symbols_[loader_globals], slots_field).value_or(0)};;) {
    const auto [length, next] = memory.read_value<TwoWords>(part).value_or(TwoWords{});
    if (length == 0) return std::nullopt;
    if (module_id < length) return memory.read_value<uint64_t>(part + (1 + module_id) * sizeof(TwoWords));
    module_id -= length;
    part = {next};
  }
}

}  // namespace tally::replay
