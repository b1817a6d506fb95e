#include "replay/pin/pinned_layout.h"

#include <sys/mman.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <sys/shm.h>

#include "core/mapping.h"
#include "pmu/tracing/remapped.h"
#include "pmu/translate/supervisor/address_space.h"
#include "replay/guest/mappings.h"
#include "replay/pin/layout.h"
#include "replay/pin/program_placement.h"

namespace tally::replay {
namespace {

constexpr uint64_t huge_page_bytes = 2 * layout::mebibyte;
// The usual vm.mmap_min_addr.
constexpr Address lowest_mapping{0x1'0000};

AddressRange whole_pages(uint64_t start, uint64_t size) { return {{start}, {start + align_up(size, page_size())}}; }

// Like the kernel, this aligns what could be made of huge pages.
uint64_t mapping_alignment(uint64_t size, uint64_t flags) {
  if ((flags & MAP_HUGETLB) == 0) return size % huge_page_bytes == 0 ? huge_page_bytes : page_size();
  return std::max(huge_page_bytes, uint64_t{1} << (flags >> MAP_HUGE_SHIFT & MAP_HUGE_MASK));
}

}  // namespace

void PinnedLayout::prepare(pmu::translate::SupervisorOptions& options, process::Command& command) {
  places_programs_ = can_place_programs();
  if (!places_programs_) fix_layout(command);
  options.replace_program = [this](process::Tracer& tracer, process::Task& task) { load(tracer, task); };
}

void PinnedLayout::load(process::Tracer& tracer, process::Task& task) {
  if (!places_programs_) {
    kernel_randomises_ |= !has_fixed_layout(task.pid());
    return;
  }
  rlimit stack{};
  ::prlimit(raw(task.pid()), RLIMIT_STACK, nullptr, &stack);
  Space& space = *(spaces_[task.pid()] = std::make_shared<Space>(layout::mappings_end(stack.rlim_cur)));
  place_program(tracer, task, space.mappings_end, paths_);
  for (const process::MapEntry& entry : process::read_maps(task.tid())) space.taken.add(entry.range);
}

std::string PinnedLayout::description() const {
  return places_programs_ ? "address layout" : kernel_randomises_ ? "" : "the kernel's address layout";
}

void PinnedLayout::on_spawn(process::Task& parent, process::Task& child) {
  if (!places_programs_ || parent.pid() == child.pid()) return;
  const std::shared_ptr<Space>& space = spaces_.at(parent.pid());
  spaces_[child.pid()] = &child.memory() == &parent.memory() ? space : std::make_shared<Space>(*space);
}

void PinnedLayout::on_entry(GuestThread& thread, Call& call) {
  if (!places_programs_) return;
  if (call.number == SYS_mmap) place_mmap(thread, call);
  if (call.number == SYS_mremap) place_mremap(thread, call);
  if (call.number == SYS_shmat) place_shmat(thread, call);
  // Google Benchmark and the sanitizers turn randomisation off and start again, unless it is off already or a container
  // forbids that. So it reads as off everywhere, and the kernel never hears of the flag.
  if (call.number == SYS_personality && call.integer(0) != -1) call.arguments[0] &= ~uint64_t{ADDR_NO_RANDOMIZE};
}

int64_t PinnedLayout::on_exit(GuestThread& thread, const Call& call, int64_t result) {
  if (!places_programs_) return result;
  if (call.number == SYS_mmap) return finish_mmap(thread, call, result);
  if (result < 0) return result;
  if (call.number == SYS_personality) return result | ADDR_NO_RANDOMIZE;
  if (call.number == SYS_munmap) {
    space_of(thread).taken.remove(whole_pages(call[0], call[1]));
  } else if (call.number == SYS_mremap) {
    if ((call[3] & MREMAP_DONTUNMAP) == 0) space_of(thread).taken.remove(whole_pages(call[0], call[1]));
    space_of(thread).taken.add(whole_pages(result, call[2]));
  } else if (call.number == SYS_shmat || call.number == SYS_shmdt) {
    read_again(thread);
  }
  return result;
}

void PinnedLayout::read_again(GuestThread& thread) {
  TakenRanges& taken = space_of(thread).taken = {};
  for (const process::MapEntry& entry : program_mappings(thread)) taken.add(entry.range);
}

bool PinnedLayout::is_free(GuestThread& thread, AddressRange range) {
  const Space& space = space_of(thread);
  return lowest_mapping <= range.begin && range.begin < range.end && range.end <= space.mappings_end &&
         !space.taken.overlaps(range) && !thread.space().overlaps_own_memory(range);
}

std::optional<Address> PinnedLayout::find_room(GuestThread& thread, uint64_t size, uint64_t alignment, bool is_low) {
  const Space& space = space_of(thread);
  const auto search = [&](AddressRange zone) -> std::optional<Address> {
    while (const std::optional<Address> place = space.taken.highest_gap(zone, size, alignment)) {
      const std::vector<AddressRange> ours = thread.space().own_memory({*place, *place + size});
      if (ours.empty()) return place;
      zone.end = ours.back().begin;
    }
    return std::nullopt;
  };
  if (size == 0) return std::nullopt;
  if (is_low) return search({{layout::gibibyte}, {2 * layout::gibibyte}});
  const AddressRange caches = layout::room_for_caches(space.mappings_end);
  const std::optional<Address> near = search({caches.end, space.mappings_end});
  return near ? near : search({lowest_mapping, caches.begin});
}

// For the calls that would replace a mapping which was made unseen, as by a 32-bit call.
std::optional<Address> PinnedLayout::find_unmapped_room(GuestThread& thread, uint64_t size) {
  const std::optional<Address> place = find_room(thread, size, mapping_alignment(size, 0));
  if (!place) return place;
  const auto there = pmu::read_maps_in(thread.task().tid(), {*place, *place + size});
  if (!there || there->empty()) return place;
  for (const process::MapEntry& entry : *there) space_of(thread).taken.add(entry.range);
  return find_unmapped_room(thread, size);
}

void PinnedLayout::place_mmap(GuestThread& thread, Call& call) {
  chosen_.reset();
  const uint64_t flags = call[3];
  if ((flags & (MAP_FIXED | MAP_FIXED_NOREPLACE)) != 0) return;
  const uint64_t alignment = mapping_alignment(call[1], flags);
  const uint64_t size = align_up(call[1], (flags & MAP_HUGETLB) != 0 ? alignment : page_size());
  const AddressRange hint = whole_pages(align_down(call[0], page_size()), size);
  chosen_ = is_free(thread, hint) ? hint.begin : find_room(thread, size, alignment, (flags & MAP_32BIT) != 0);
  if (!chosen_) return;
  call.arguments[0] = chosen_->value;
  // The kernel passes over a mere hint if it wants room to align a large file. But it validates no such flag.
  if ((flags & MAP_TYPE) != MAP_SHARED_VALIDATE) call.arguments[3] |= MAP_FIXED_NOREPLACE;
}

int64_t PinnedLayout::finish_mmap(GuestThread& thread, const Call& call, int64_t result) {
  const auto make = [&](const Call& made) {
    return thread.supervisor().call(thread, SYS_mmap, {made[0], made[1], made[2], made[3], made[4], made[5]});
  };
  // The heap is in the way, or a mapping that was made unseen.
  if (chosen_ && result == -EEXIST) {
    read_again(thread);
    Call again = call;
    place_mmap(thread, again);
    result = make(again);
  }
  // The file may have rules of its own for addresses. If the fault is the program's, this gives the same error.
  if (chosen_ && (result == -EEXIST || result == -EINVAL)) result = make(call);
  const std::optional<Address> chosen = std::exchange(chosen_, std::nullopt);
  if (result < 0) return result;
  const AddressRange range = whole_pages(result, call[1]);
  has_slipped_ |= range.begin != chosen.value_or(call.pointer(0));
  space_of(thread).taken.add(range);
  return result;
}

void PinnedLayout::place_mremap(GuestThread& thread, Call& call) {
  const uint64_t flags = call[3];
  if ((flags & MREMAP_MAYMOVE) == 0 || (flags & MREMAP_FIXED) != 0) return;
  const AddressRange before = whole_pages(call[0], call[1]);
  const AddressRange after = whole_pages(call[0], call[2]);
  const bool stays = after.end <= before.end || is_free(thread, {before.end, after.end});
  if (stays && (flags & MREMAP_DONTUNMAP) == 0) return;
  const std::optional<Address> place = find_unmapped_room(thread, after.size());
  if (!place) return;
  call.arguments[3] |= MREMAP_FIXED;
  call.arguments[4] = place->value;
}

void PinnedLayout::place_shmat(GuestThread& thread, Call& call) {
  shmid_ds segment{};
  if (call[1] != 0 || (call[2] & SHM_REMAP) != 0) return;
  if (::shmctl(call.integer(0), IPC_STAT, &segment) != 0) {
    has_slipped_ |= errno == EACCES;
    return;
  }
  // Nothing tells whether the segment is of huge pages, so it gets room for those.
  call.arguments[1] =
      find_unmapped_room(thread, align_up(segment.shm_segsz, huge_page_bytes)).value_or(Address{}).value;
}

}  // namespace tally::replay
