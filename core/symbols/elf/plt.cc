#include "core/cursor.h"
#include "core/symbols/elf/elf_symbols.h"

namespace tally::symbols {
namespace {

// A stub is `jmp *slot(%rip)`, perhaps after endbr64, a bnd prefix, or the `mov $index, %r11d` of mold.
std::optional<Vaddr> slot_of_x86_stub(Bytes code, Vaddr address) {
  std::string_view rest = as_text(code);
  if (rest.starts_with("\xf3\x0f\x1e\xfa")) rest.remove_prefix(4);
  if (rest.starts_with("\x41\xbb") && rest.size() >= 6) rest.remove_prefix(6);
  if (rest.starts_with('\xf2')) rest.remove_prefix(1);
  if (!rest.starts_with("\xff\x25") || rest.size() < 6) return std::nullopt;
  const auto displacement = Cursor(as_bytes(rest.substr(2)), "the PLT").read<int32_t>();
  return address + (code.size() - rest.size()) + 6 + displacement;
}

void add_x86_stubs(Bytes code, Vaddr start, std::vector<PltStub>& stubs) {
  // Stubs that never bind lazily take 8 bytes, ending in a two-byte nop, unless they need room for endbr64.
  const bool short_stubs = code.size() >= 8 && code[0] != 0xf3 && code[7] == 0x90;
  const size_t size = short_stubs ? 8 : 16;
  for (size_t offset = 0; offset + size <= code.size(); offset += size) {
    if (const auto slot = slot_of_x86_stub(code.subspan(offset, size), start + offset)) {
      stubs.push_back({start + offset, size, *slot});
    }
  }
}

// A stub is `adrp x16, page; ldr x17, [x16, offset]` and so on, perhaps after `bti c`.
void add_aarch64_stubs(Bytes code, Vaddr start, std::vector<PltStub>& stubs) {
  constexpr uint32_t bti_c = 0xd503245f;
  const size_t first = stubs.size();
  Cursor cursor(code, "the PLT");
  uint32_t before = 0;
  uint32_t adrp = 0;
  while (cursor.remaining() >= 4) {
    const auto load = cursor.read<uint32_t>();
    if ((adrp & 0x9f00001f) == 0x90000010 && (load & 0xffc003ff) == 0xf9400211) {
      const Vaddr address = start + cursor.position() - 8;
      const uint64_t pages = (adrp >> 5 & 0x7ffff) << 2 | (adrp >> 29 & 3);
      const Vaddr page = align_down(address, 4096) + (static_cast<int64_t>(pages << 43) >> 31);
      const Vaddr entry = before == bti_c ? address - 4 : address;
      if (stubs.size() > first) stubs.back().size = entry - stubs.back().address;
      stubs.push_back({entry, start + code.size() - entry, page + uint64_t{load >> 10 & 0xfff} * 8});
    }
    before = std::exchange(adrp, load);
  }
}

}  // namespace

bool is_plt_section(std::string_view name) { return name.starts_with(".plt") || name == ".iplt"; }

std::vector<PltStub> read_plt_stubs(const ElfFile& file) {
  std::vector<PltStub> stubs;
  for (const Section& section : file.sections()) {
    if (!section.is_code() || !is_plt_section(section.name)) continue;
    const Vaddr start = section.header.sh_addr;
    const Bytes code = file.bytes_at(start, section.header.sh_size);
    if (file.architecture() == Architecture::x86_64) add_x86_stubs(code, start, stubs);
    if (file.architecture() == Architecture::aarch64) add_aarch64_stubs(code, start, stubs);
  }
  return stubs;
}

}  // namespace tally::symbols
