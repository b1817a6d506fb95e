#include "replay/pin/program_placement.h"

#include <elf.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <bit>

#include "core/error.h"
#include "core/process/maps.h"
#include "core/process/names.h"
#include "core/process/remote_syscalls.h"
#include "replay/guest/mappings.h"
#include "replay/pin/initial_stack.h"
#include "replay/pin/layout.h"
#include "replay/x86_64/address_space.h"

namespace tally::replay {
namespace {

using process::MapEntry;

// Holds a system call instruction while all other code moves, and the arguments of prctl.
constexpr uint64_t placing_page_size = 0x1000;
constexpr Address placing_page = runtime_start - placing_page_size;
constexpr Address placing_arguments = placing_page + 0x10;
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
    if (entry.path == "[stack]" || entry.path == "[vsyscall]") continue;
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
  uint64_t alignment = placing_page_size;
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
      image.target = mappings_end + placing_page_size;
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
      : task_(task), remote_(tracer, task, map_placing_page(tracer, task)) {}

  void call(long number, std::initializer_list<uint64_t> arguments) {
    check_result(number, remote_.call(number, arguments));
  }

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
        next = image.range().end + placing_page_size;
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
    task_.memory().write_value(placing_arguments, map);
    call(SYS_prctl, {PR_SET_MM, PR_SET_MM_MAP, placing_arguments.value, sizeof map, 0});
  }

 private:
  static void check_result(long number, int64_t result) {
    if (result >= 0 || result == -ESRCH) return;
    throw os_error(static_cast<int>(-result),
                   fmt::format("pin the program's address layout with {}", process::syscall_name(number)),
                   "allow that call, and raise any limit on memory (ulimit -v, -d)");
  }

  static Address map_placing_page(process::Tracer& tracer, process::Task& task) {
    check_result(SYS_mmap, process::RemoteSyscalls(tracer, task)
                               .call(SYS_mmap, {placing_page.value, placing_page_size, PROT_READ | PROT_EXEC,
                                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, ~uint64_t{0}, 0}));
    task.memory().write(placing_page, process::syscall_instruction());
    return placing_page;
  }

  void move(LoadedImage& image, Address start) {
    const uint64_t distance = start - image.range().begin;
    for (MapEntry& part : image.parts) {
      AddressRange& range = part.range;
      const int64_t result = remote_.call(SYS_mremap, {range.begin.value, range.size(), range.size(),
                                                       MREMAP_MAYMOVE | MREMAP_FIXED, range.begin.value + distance});
      // Some kernels seal the vDSO. The program is not told where it is.
      if (!image.is_vdso()) check_result(SYS_mremap, result);
      range = {range.begin + distance, range.end + distance};
    }
  }

  process::Task& task_;
  process::RemoteSyscalls remote_;  // its destructor can throw, which within a std::optional would abort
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
    const Address bottom{align_down(image.start.value, placing_page_size) - first_room};
    ImageMover mover(tracer, task);
    mover.call(SYS_munmap, {old_stack->range.begin.value, old_stack->range.size()});
    mover.move_all(images);
    mover.call(SYS_mmap, {bottom.value, layout::stack_end - bottom, static_cast<uint64_t>(protection_of(*old_stack)),
                          MAP_PRIVATE | MAP_ANONYMOUS | MAP_GROWSDOWN | MAP_FIXED_NOREPLACE, ~uint64_t{0}, 0});
    task.memory().write(image.start, as_bytes(image.bytes));
    mover.describe_to_kernel(*program, image);
    mover.call(SYS_munmap, {placing_page.value, placing_page_size});
  }
  process::Registers& registers = task.change_registers();
  registers.set_pc(moved(registers.pc()));
  registers.set_sp(image.start);
}

}  // namespace tally::replay
