#include "pmu/translate/cache/translations.h"

#include <elf.h>
#include <link.h>

#include <algorithm>

#include "pmu/translate/cache/image.h"
#include "pmu/translate/code/verifier.h"

namespace tally::pmu::translate {
namespace {

constexpr size_t most_hints = 1 << 19;
// An image is written again once it has grown by this fraction. Until then, translating the rest costs less.
constexpr uint64_t least_growth = 100;

uint64_t pack(const Request& request) {
  return uint64_t{request.source} | uint64_t{static_cast<uint8_t>(request.branch)} << 32 |
         uint64_t{request.need} << 40 | uint64_t{request.sparing} << 48;
}

std::vector<Request> unpack(std::span<const uint64_t> words) {
  std::vector<Request> requests;
  for (const uint64_t word : words) {
    const Request request{static_cast<uint32_t>(word), static_cast<BranchKind>(word >> 32),
                          static_cast<Request::Need>(word >> 40), (word >> 48) != 0};
    const Request::Need most = request.branch == BranchKind::function_return ? Request::entry : Request::target_check;
    if (request.branch <= BranchKind::function_return && request.need <= most) requests.push_back(request);
  }
  return requests;
}

// It changes with the arrays that the entry holds.
uint64_t hints_key(uint64_t key) { return key + 1; }

// The notes of this program, among which the linker has put a hash of all its contents.
uint64_t own_build() {
  uint64_t hash = 0;
  const auto hash_notes = [](dl_phdr_info* program, size_t /*size*/, void* result) {
    for (const Elf64_Phdr& segment : std::span(program->dlpi_phdr, program->dlpi_phnum)) {
      if (segment.p_type != PT_NOTE) continue;
      const auto* const notes = std::bit_cast<const uint8_t*>(program->dlpi_addr + segment.p_vaddr);
      *static_cast<uint64_t*>(result) += hash_bytes({notes, segment.p_memsz}, 0);
    }
    return 1;
  };
  ::dl_iterate_phdr(hash_notes, &hash);
  return hash;
}

// An image holds for one build of Tally and one set of options.
uint64_t image_key(uint64_t key, const CodegenOptions& codegen) {
  static const uint64_t build = own_build();
  std::vector<uint64_t> words = codegen.choices();
  words.insert(words.end(), {build, loop_is_fast() ? 1U : 0U});
  return hash_bytes(bytes_in<uint64_t>(words), key);
}

}  // namespace

// The first page of an ELF file holds its headers and build id. Some of the text stands in for a missing id.
uint64_t Translations::fingerprint(const process::MapEntry& text, const process::Memory& memory) {
  if (text.inode == 0) return 0;
  std::array<uint8_t, 2 * size_t{Source::page_bytes}> sample{};
  const auto head = std::span(sample).first(Source::page_bytes);
  // lld puts a page between the segments that the file does not have.
  for (const uint64_t gap : {0U, Source::page_bytes}) {
    if (memory.read(text.range.begin - text.file_offset - gap, head) != 0 && as_text(head).starts_with(ELFMAG)) break;
    std::ranges::fill(head, 0);
  }
  memory.read(text.range.begin, std::span(sample).last(Source::page_bytes));
  return hash_bytes(sample, text.range.size());
}

std::unique_ptr<Unit> Translations::take_idle(Key key, const CodegenOptions& codegen, AddressRange range,
                                              const process::Memory& memory) {
  std::unique_ptr<Unit> unit = key.module != 0 ? idle_.take(image_key(key.module, codegen) + key.in_run) : nullptr;
  const bool fits = unit && unit->range().size() == range.size() && unit->source().is_also_at(range.begin, memory);
  return fits ? std::move(unit) : nullptr;
}

std::shared_ptr<Unit> Translations::adopt(std::unique_ptr<Unit> unit, Key key, const process::Memory& memory) {
  const UnitStatistics earlier = unit->statistics();
  const bool is_cached = use_cache_ && key.module != 0;
  const bool seen_before = is_cached && (earlier.blocks != 0 || prepare(*unit, key.module, memory));
  return {unit.release(), [=, this](Unit* done) {
            std::unique_ptr<Unit> owner(done);
            done->statistics().add_growth_to(statistics_, earlier);
            if (!fault_ && should_verify()) fault_ = find_graph_fault(*done);
            if (fault_ || key.module == 0) return;
            if (is_cached) keep(*done, key.module, seen_before);
            done->graph().release_counters();
            idle_.add(image_key(key.module, done->codegen()) + key.in_run, std::move(owner));
          }};
}

bool Translations::prepare(Unit& unit, uint64_t key, const process::Memory& memory) const {
  std::optional<Entry> image = suits_image(unit) ? cache_.load(image_key(key, unit.codegen())) : std::nullopt;
  if (image && load_image(unit, *image, memory)) return true;
  std::optional<Entry> hints = cache_.load(hints_key(key));
  unit.jumps().start_measuring();
  if (!hints) return false;
  unit.hints().expect(unpack(hints->take<uint64_t>()));
  const auto rarely_taken = hints->take<uint32_t>();
  unit.jumps().expect({rarely_taken.begin(), rarely_taken.end()});
  return true;
}

void Translations::keep(Unit& unit, uint64_t key, bool seen_before) {
  const uint64_t loaded = unit.statistics().blocks_from_image;
  const uint64_t image = image_key(key, unit.codegen());
  const uint64_t known = std::max(loaded, image_blocks_[image]);
  if (seen_before && suits_image(unit) && unit.statistics().blocks > known + known / least_growth) {
    cache_.store(image, image_of(unit));
    image_blocks_[image] = unit.statistics().blocks;
  }
  // With an image, the requests are only those that it did not foresee.
  if (loaded != 0) return;
  std::vector<uint64_t> words;
  for (const Request& request : unit.hints().take_improved()) words.push_back(pack(request));
  if (words.empty()) return;
  NewEntry hints;
  hints.borrow<uint64_t>(std::span(words).first(std::min(words.size(), most_hints)));
  hints.copy<uint32_t>(unit.jumps().rarely_taken());
  cache_.store(hints_key(key), hints);
}

}  // namespace tally::pmu::translate
