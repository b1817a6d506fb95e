#include "replay/debug/loader_state.h"

#include <link.h>

#include <climits>
#include <set>

#include "core/cursor.h"
#include "replay/guest/memory.h"

namespace tally::replay {

LoaderState::LoaderState(const process::Memory& memory, std::string_view auxiliary_vector)
    : memory_(memory), auxiliary_vector_(auxiliary_vector) {}

uint64_t LoaderState::auxiliary(uint64_t type) const {
  for (Cursor entries(as_bytes(auxiliary_vector_), "the auxiliary vector"); !entries.at_end();) {
    if (const auto entry = entries.read<Elf64_auxv_t>(); entry.a_type == type) return entry.a_un.a_val;
  }
  return 0;
}

std::optional<Elf64_Phdr> LoaderState::segment(uint32_t type) const {
  for (uint64_t i = 0; i < std::min<uint64_t>(auxiliary(AT_PHNUM), PN_XNUM); ++i) {
    const auto header = memory_.read_value<Elf64_Phdr>({auxiliary(AT_PHDR) + i * sizeof(Elf64_Phdr)});
    if (header && header->p_type == type) return header;
  }
  return std::nullopt;
}

std::optional<Address> LoaderState::debug_slot() const {
  const std::optional<Elf64_Phdr> headers = segment(PT_PHDR);
  const std::optional<Elf64_Phdr> dynamic = segment(PT_DYNAMIC);
  if (!headers || !dynamic) return {};
  const Address start{auxiliary(AT_PHDR) - headers->p_vaddr + dynamic->p_vaddr};
  for (uint64_t offset = 0; offset < dynamic->p_memsz; offset += sizeof(Elf64_Dyn)) {
    const Elf64_Dyn entry = memory_.read_value<Elf64_Dyn>(start + offset).value_or(Elf64_Dyn{});
    if (entry.d_tag == DT_DEBUG) return start + offset + offsetof(Elf64_Dyn, d_un);
    if (entry.d_tag == DT_NULL) break;
  }
  return {};
}

std::vector<LoadedObject> LoaderState::objects() const {
  std::vector<LoadedObject> objects;
  // A program that is being debugged may have tied these lists into loops.
  std::set<Address> seen = {{}};
  const Address first = memory_.read_value<Address>(debug_slot().value_or(Address{})).value_or(Address{});
  for (Address space = first; seen.insert(space).second;) {
    const r_debug list = memory_.read_value<r_debug>(space).value_or(r_debug{});
    for (Address at = address_of(list.r_map); seen.insert(at).second;) {
      const std::optional<link_map> map = memory_.read_value<link_map>(at);
      if (!map) break;
      objects.push_back(
          {at, map->l_addr, address_of(map->l_ld), memory_.read_string(address_of(map->l_name), PATH_MAX), space});
      at = address_of(map->l_next);
    }
    // From version 2, a pointer to the next name space of dlmopen follows.
    space = list.r_version >= 2 ? memory_.read_value<Address>(space + sizeof list).value_or(Address{}) : Address{};
  }
  return objects;
}

}  // namespace tally::replay
