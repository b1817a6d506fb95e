#include "replay/replayer/mapping_calls.h"

#include <sys/mman.h>

#include <algorithm>

#include "core/files.h"
#include "core/mapping.h"
#include "pmu/tracing/code_changes.h"
#include "replay/guest/mappings.h"
#include "replay/replayer/image.h"

namespace tally::replay {
namespace {

Address page_end(Address address) { return {align_up(address.value, page_size())}; }

}  // namespace

uint64_t MappingCalls::open(FileId file, bool to_share) {
  // A file that was mapped privately at first is open only for reading.
  if (space_.open_file == file && (!to_share || files_.describe(file).shared)) return space_.descriptor;
  if (space_.open_file != FileId::none) make_call({SYS_close, {space_.descriptor}});
  space_.descriptor = make_call(open_call(replayed_.task().memory(), file, files_, to_share));
  space_.open_file = file;
  return space_.descriptor;
}

void MappingCalls::repeat_mmap(Call call, const RecordedEvent& event) {
  const bool anonymous = event.file == FileId::none;
  const bool shared =
      (call[3] & MAP_TYPE) != MAP_PRIVATE && (anonymous || event.shares_memory || files_.describe(event.file).shared);
  call.arguments[0] = event.result;
  call.arguments[3] = (call[3] & (MAP_GROWSDOWN | MAP_NORESERVE | MAP_STACK)) | MAP_FIXED |
                      (shared ? MAP_SHARED : MAP_PRIVATE) | (anonymous ? MAP_ANONYMOUS : 0);
  call.arguments[4] = anonymous ? ~uint64_t{0} : open(event.file, shared);
  make_call(call);
}

void MappingCalls::repeat_shmat(const RecordedEvent& event) {
  for (const Region& region : event.regions) {
    make_call({SYS_mmap,
               {region.range.begin.value, region.range.size(), static_cast<uint64_t>(region.protection),
                MAP_SHARED | MAP_FIXED, open(region.file, true)}});
  }
}

// mprotect can have split the segment into several mappings, and munmap have put others between them.
void MappingCalls::repeat_shmdt(Address start) {
  for (const process::MapEntry& entry : program_mappings(*replayed_.thread)) {
    const bool is_part = base_name(entry.path).starts_with("SYSV") && entry.range.begin - entry.file_offset == start;
    if (entry.shared && is_part) make_call({SYS_munmap, {entry.range.begin.value, entry.range.size()}});
  }
}

void MappingCalls::repeat_mremap(Call call, Address result) {
  const bool moves = result != call.pointer(0);
  // A code cache can lie where the recording had none. Unmapping it makes the engine move.
  const AddressRange growth{page_end(result + call[1]), page_end(result + call[2])};
  const auto is_in_the_way = [&](const AddressRange& ours) { return ours.overlaps(growth); };
  if (!moves && growth.begin < growth.end &&
      std::ranges::any_of(Supervisor::own_memory(*replayed_.thread), is_in_the_way)) {
    make_call({SYS_munmap, {growth.begin.value, growth.size()}});
  }
  call.arguments[3] = moves ? call[3] | MREMAP_MAYMOVE | MREMAP_FIXED : 0;
  call.arguments[4] = result.value;
  make_call(call);
}

// The kernel's own heap is that of the stub program, so the recorded one is plain anonymous memory.
void MappingCalls::repeat_brk(Address end) {
  const Address from = page_end(std::exchange(space_.heap_end, end));
  const Address to = page_end(end);
  if (to < from) make_call({SYS_munmap, {to.value, from - to}});
  if (to <= from) return;
  make_call({SYS_mmap,
             {from.value, to - from, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, ~uint64_t{0}}});
}

void MappingCalls::repeat(const Call& call) {
  for (const pmu::CodeChange& change : pmu::changes_by(call.registers(), replayed_.task())) {
    if (change.kind == pmu::CodeChange::lost_at_fork) space_.survives_fork = false;
  }
  make_call(call);
}

void MappingCalls::repeat_partly(const Call& call, const RecordedEvent& event) {
  const std::vector<pmu::CodeChange> changes = pmu::changes_by(call.registers(), replayed_.task());
  if (changes.empty()) return;
  for (const Region& region : event.regions) {
    const AddressRange range = region.range;
    if (region.unmapped) {
      unmap_program_memory(range);
    } else if (changes.front().kind == pmu::CodeChange::reprotected) {
      make_call({SYS_mprotect, {range.begin.value, range.size(), static_cast<uint64_t>(region.protection)}});
    } else {
      repeat({call.number, {range.begin.value, range.size(), call[2]}});
    }
  }
  // Pages that it discarded come back as writes, and may hold code.
  for (const MemoryWrite& write : event.writes) {
    replayed_.thread->supervisor().code_written(*replayed_.thread, {write.address, write.address + write.bytes.size()});
  }
}

// A hole in the recorded address space can hold memory of Tally's in this one.
void MappingCalls::unmap_program_memory(AddressRange range) {
  for (const process::MapEntry& entry : program_mappings(*replayed_.thread)) {
    if (!entry.range.overlaps(range) || is_scratch_memory(entry.range)) continue;
    const Address begin = std::max(entry.range.begin, range.begin);
    make_call({SYS_munmap, {begin.value, std::min(entry.range.end, range.end) - begin}});
  }
}

}  // namespace tally::replay
