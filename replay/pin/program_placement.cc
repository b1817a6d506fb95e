#include "replay/pin/program_placement.h"

#include <elf.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <bit>
#include <set>

#include "core/error.h"
#include "core/mapping.h"
#include "core/process/maps.h"
#include "core/process/names.h"
#include "pmu/translate/supervisor/call_batch.h"
#include "replay/guest/mappings.h"
#include "replay/pin/initial_stack.h"
#include "replay/pin/layout.h"
#include "replay/x86_64/address_space.h"

namespace tally::replay {
namespace {

using process::MapEntry;

// The kernel puts nothing here, however it randomises.
constexpr Address staging_area{0x1000'0000'0000};

// The mappings of the program, of the dynamic loader or of the vDSO, which move together.
struct LoadedImage {
  std::vector<MapEntry> parts;
  Address target;

  AddressRange range() const { return {parts.front().range.begin, parts.back().range.end}; }
  AddressRange target_range() const { return {target, target + range().size()}; }
  bool is_vdso() const { return parts.front().path.starts_with("[v"); }
};

std::vector<LoadedImage> images_in(const std::vector<MapEntry>& maps) {
  std::vector<LoadedImage> images;
  for (const MapEntry& entry : maps) {
    if (entry.path == "[stack]" || entry.path == "[vsyscall]" || runtime_range.overlaps(entry.range)) continue;
    // Memory with no file is the zeroed data of the image before it.
    const bool continues = !images.empty() && (entry.path.starts_with("[v") ? images.back().is_vdso()
                                               : entry.inode == 0 ? !images.back().is_vdso()
                                                                  : entry.path == images.back().parts[0].path);
    if (!continues) images.push_back({.target = entry.range.begin});
    images.back().parts.push_back(entry);
  }
  return images;
}

// Nothing if the image was linked for fixed addresses.
std::optional<uint64_t> alignment_of(const LoadedImage& image, const process::Memory& memory) {
  const Address start = image.range().begin;
  const auto header = memory.read_value<Elf64_Ehdr>(start);
  if (!header || image.parts[0].file_offset != 0 || header->e_type != ET_DYN) return std::nullopt;
  uint64_t alignment = page_size();
  for (size_t i = 0; i < header->e_phnum; ++i) {
    const auto segment = memory.read_value<Elf64_Phdr>(start + header->e_phoff + i * sizeof(Elf64_Phdr));
    if (!segment || segment->p_type != PT_LOAD || !std::has_single_bit(segment->p_align)) continue;
    alignment = std::max(alignment, std::min(segment->p_align, layout::gibibyte));
  }
  return alignment;
}

void choose_targets(std::vector<LoadedImage>& images, Address entry, Address mappings_end,
                    const process::Memory& memory) {
  for (LoadedImage& image : images) {
    if (image.is_vdso()) {
      image.target = mappings_end + page_size();
    } else if (const std::optional<uint64_t> alignment = alignment_of(image, memory)) {
      const Address highest =
          image.range().contains(entry) ? layout::program_start : mappings_end - image.range().size();
      image.target = {align_down(highest.value, *alignment)};
    }
  }
}

class ImageMover {
 public:
  ImageMover(process::Tracer& tracer, process::Task& task)
      : task_(task), calls_(tracer, task, [this](const pmu::Syscall& call, int64_t result) { fail(call, result); }) {}

  pmu::translate::CallBatch& calls() { return calls_; }

  // An image can lie where it, or another, is to go. All then go by way of the staging area.
  void move_all(std::vector<LoadedImage> images) {
    std::erase_if(images, [](const LoadedImage& image) { return image.target == image.range().begin; });
    const auto is_in_the_way = [&](const LoadedImage& image) {
      return image.range().end > layout::stack_end - layout::gibibyte / 8 ||
             std::ranges::any_of(images, [&](const auto& any) { return any.target_range().overlaps(image.range()); });
    };
    if (std::ranges::any_of(images, is_in_the_way)) {
      for (Address next = staging_area; LoadedImage& image : images) {
        move(image, next);
        next = image.range().end + page_size();
      }
    }
    for (LoadedImage& image : images) move(image, image.target);
  }

  // The kernel then grows the heap after the program, and /proc shows the new stack.
  void describe_to_kernel(const LoadedImage& program, const InitialStack::Image& stack) {
    const AddressRange range = program.target_range();
    const prctl_mm_map map = {.start_code = range.begin.value,
                              .end_code = range.end.value,
                              .start_data = range.end.value,
                              .end_data = range.end.value,
                              .start_brk = range.end.value,
                              .brk = range.end.value,
                              .start_stack = stack.start.value,
                              .arg_start = stack.arguments.begin.value,
                              .arg_end = stack.arguments.end.value,
                              .env_start = stack.environment.begin.value,
                              .env_end = stack.environment.end.value,
                              .auxv = reinterpret_cast<__u64*>(stack.auxiliary.begin.value),
                              .auxv_size = static_cast<uint32_t>(stack.auxiliary.size()),
                              .exe_fd = UINT32_MAX};
    task_.memory().write_value(runtime_scratch, map);
    calls_.add({SYS_prctl, {PR_SET_MM, PR_SET_MM_MAP, runtime_scratch.value, sizeof map}});
    calls_.run();
  }

 private:
  void fail(const pmu::Syscall& call, int64_t result) const {
    // Some kernels seal the vDSO. The program is not told where it is.
    if (call.number == SYS_mremap && vdso_parts_.contains({call.arguments[0]})) return;
    throw os_error(static_cast<int>(-result),
                   fmt::format("pin the program's address layout with {}", process::syscall_name(call.number)),
                   "allow that call, and raise any limit on memory (ulimit -v, -d)");
  }

  void move(LoadedImage& image, Address start) {
    const uint64_t distance = start - image.range().begin;
    for (MapEntry& part : image.parts) {
      AddressRange& range = part.range;
      if (image.is_vdso()) vdso_parts_.insert(range.begin);
      calls_.add({SYS_mremap,
                  {range.begin.value, range.size(), range.size(), MREMAP_MAYMOVE | MREMAP_FIXED,
                   range.begin.value + distance}});
      range = {range.begin + distance, range.end + distance};
    }
  }

  process::Task& task_;
  pmu::translate::CallBatch calls_;
  std::set<Address> vdso_parts_;
};

}  // namespace

bool can_place_programs() {
  unsigned size = 0;
  return ::prctl(PR_SET_MM, PR_SET_MM_MAP_SIZE, &size, 0, 0) == 0;
}

void place_program(process::Tracer& tracer, process::Task& task, Address mappings_end, const CheckoutPaths& paths) {
  const std::vector<MapEntry> maps = process::read_maps(task.tid());
  const MapEntry* const old_stack = process::entry_at(maps, task.registers().sp());
  if (old_stack == nullptr) return;  // it has been killed
  InitialStack stack(task, old_stack->range.end);
  std::vector<LoadedImage> images = images_in(maps);
  const auto program =
      std::ranges::find_if(images, [&](const LoadedImage& image) { return image.range().contains(stack.entry()); });
  if (program == images.end()) return;  // it will crash at its first instruction
  choose_targets(images, stack.entry(), mappings_end, task.memory());

  const auto moved = [&](Address address) {
    for (const LoadedImage& image : images) {
      if (image.range().contains(address)) return image.target + (address - image.range().begin);
    }
    return address;
  };
  stack.move_addresses(moved);
  stack.change_program_path([&](const std::string& path) { return paths.visible(path); });
  const InitialStack::Image image = stack.lay_out(layout::stack_end);
  {
    // As much as the kernel maps before the stack has to grow.
    constexpr uint64_t first_room = 128 << 10;
    const Address bottom{align_down(image.start.value, page_size()) - first_room};
    ImageMover mover(tracer, task);
    mover.calls().add({SYS_munmap, {old_stack->range.begin.value, old_stack->range.size()}});
    mover.move_all(images);
    mover.calls().add({SYS_mmap,
                       {bottom.value, layout::stack_end - bottom, static_cast<uint64_t>(protection_of(*old_stack)),
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_GROWSDOWN | MAP_FIXED_NOREPLACE, ~uint64_t{0}}});
    mover.calls().run();
    task.memory().write(image.start, as_bytes(image.bytes));
    mover.describe_to_kernel(*program, image);
  }
  process::Registers& registers = task.change_registers();
  registers.set_pc(moved(registers.pc()));
  registers.set_sp(image.start);
}

}  // namespace tally::replay
