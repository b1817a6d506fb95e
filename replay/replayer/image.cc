#include "replay/replayer/image.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "core/error.h"
#include "core/process/names.h"
#include "pmu/translate/supervisor/call_batch.h"
#include "replay/x86_64/address_space.h"
#include "replay/x86_64/registers.h"

namespace tally::replay {
namespace {

using pmu::translate::CallBatch;

// Just under the translate engine's runtime: an argument list, and then room for a path.
constexpr uint64_t scratch_size = 0x2000;
constexpr Address scratch_page = runtime_range.begin - scratch_size;
constexpr Address scratch_text = scratch_page + 0x100;
constexpr uint64_t no_descriptor = ~uint64_t{0};

uint64_t put_text(const process::Memory& memory, const std::string& text) {
  memory.write(scratch_text, as_bytes(text.substr(0, scratch_size / 2) + '\0'));
  return scratch_text.value;
}

void map_regions(CallBatch& calls, process::Task& task, const RecordedEvent& exec, FileStore& files) {
  std::map<FileId, uint64_t> descriptors = {{FileId::none, no_descriptor}};
  for (const Region& region : exec.regions) {
    if (!descriptors.contains(region.file)) {
      const Call opening = open_call(task.memory(), region.file, files);
      calls.add({opening.number, opening.arguments});
      descriptors[region.file] = check_rebuilt(calls.run(), opening);
    }
    const uint64_t flags = MAP_PRIVATE | MAP_FIXED | (region.file == FileId::none ? MAP_ANONYMOUS : 0) |
                           (region.stack ? MAP_GROWSDOWN : 0);
    calls.add({SYS_mmap,
               {region.range.begin.value, region.range.size(), static_cast<uint64_t>(region.protection), flags,
                descriptors[region.file], region.offset}});
  }
  descriptors.erase(FileId::none);
  for (const auto& [file, descriptor] : descriptors) calls.add({SYS_close, {descriptor}});
}

}  // namespace

void load_image(process::Tracer& tracer, process::Task& task, const RecordedEvent& exec, FileStore& files) {
  {
    CallBatch calls(tracer, task, [](const pmu::Syscall& call, int64_t result) {
      // The name is only for people who look at the replay's processes.
      if (call.number != SYS_prctl) check_rebuilt(result, {call.number});
    });
    calls.add({SYS_mmap,
               {scratch_page.value, scratch_size, PROT_READ | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
                no_descriptor}});
    calls.add({SYS_munmap, {runtime_range.end.value, end_of_user_space - runtime_range.end}});
    calls.run();
    task.memory().write_value(scratch_page, scratch_text);
    map_regions(calls, task, exec, files);
    calls.add({SYS_prctl, {PR_SET_NAME, put_text(task.memory(), exec.detail)}});
    calls.run();
  }
  for (const MemoryWrite& write : exec.writes) {
    if (!task.memory().write(write.address, as_bytes(write.bytes))) {
      throw Error("cannot write the recorded program's memory", "a replay needs as much memory as the recording did");
    }
  }
  copy_registers(exec.after.value(), task.change_registers());
}

Call stub_exec(const process::Memory& memory) {
  return {SYS_execve, {put_text(memory, stub_program), scratch_page.value}};
}

Call open_call(const process::Memory& memory, FileId file, FileStore& files, bool to_share) {
  if (to_share) files.share(file);
  const uint64_t flags = O_CLOEXEC | (to_share || files.describe(file).shared ? O_RDWR : O_RDONLY);
  return {SYS_open, {put_text(memory, files.path_of(file)), flags}};
}

bool is_scratch_memory(AddressRange range) { return range.contains(scratch_page); }

uint64_t check_rebuilt(int64_t result, const Call& call) {
  if (result >= 0) return result;
  throw os_error(static_cast<int>(-result), fmt::format("repeat the recorded {}", process::syscall_name(call.number)),
                 result == -EPERM ? "set TMPDIR to a folder that is not mounted noexec"
                                  : "a replay needs as much memory, and as many processes, as the recording did");
}

}  // namespace tally::replay
