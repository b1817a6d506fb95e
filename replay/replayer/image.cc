#include "replay/replayer/image.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>

#include "core/error.h"
#include "core/process/names.h"
#include "core/process/remote_syscalls.h"
#include "replay/x86_64/address_space.h"
#include "replay/x86_64/registers.h"

namespace tally::replay {
namespace {

// Just under the translate engine's runtime: a system call instruction, an argument list, and then room for a path.
constexpr uint64_t scratch_size = 0x2000;
constexpr Address scratch_page = runtime_start - scratch_size;
constexpr Address scratch_arguments = scratch_page + 0x10;
constexpr Address scratch_text = scratch_page + 0x100;
constexpr uint64_t no_descriptor = ~uint64_t{0};

uint64_t put_text(const process::Memory& memory, const std::string& text) {
  memory.write(scratch_text, as_bytes(text.substr(0, scratch_size / 2) + '\0'));
  return scratch_text.value;
}

uint64_t make_remotely(process::RemoteSyscalls& remote, const Call& call) {
  return check_rebuilt(remote.call(call.number, {call[0], call[1], call[2], call[3], call[4], call[5]}), call);
}

void map_regions(process::RemoteSyscalls& remote, process::Task& task, const RecordedEvent& exec, FileStore& files) {
  std::map<FileId, uint64_t> descriptors = {{FileId::none, no_descriptor}};
  for (const Region& region : exec.regions) {
    if (!descriptors.contains(region.file)) {
      descriptors[region.file] = make_remotely(remote, open_call(task.memory(), region.file, files));
    }
    const uint64_t flags = MAP_PRIVATE | MAP_FIXED | (region.file == FileId::none ? MAP_ANONYMOUS : 0) |
                           (region.stack ? MAP_GROWSDOWN : 0);
    make_remotely(remote, {SYS_mmap,
                           {region.range.begin.value, region.range.size(), static_cast<uint64_t>(region.protection),
                            flags, descriptors[region.file], region.offset}});
  }
  descriptors.erase(FileId::none);
  for (const auto& [file, descriptor] : descriptors) remote.call(SYS_close, {descriptor});
}

}  // namespace

void load_image(process::Tracer& tracer, process::Task& task, const RecordedEvent& exec, FileStore& files) {
  {
    process::RemoteSyscalls remote(tracer, task);
    make_remotely(remote, {SYS_mmap,
                           {scratch_page.value, scratch_size, PROT_READ | PROT_EXEC,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, no_descriptor}});
  }
  task.memory().write(scratch_page, process::syscall_instruction());
  task.memory().write_value(scratch_arguments, scratch_text);
  {
    process::RemoteSyscalls remote(tracer, task, scratch_page);
    make_remotely(remote, {SYS_munmap, {runtime_start.value, end_of_user_space - runtime_start}});
    map_regions(remote, task, exec, files);
    remote.call(SYS_prctl, {PR_SET_NAME, put_text(task.memory(), exec.detail)});
  }
  for (const MemoryWrite& write : exec.writes) {
    if (!task.memory().write(write.address, as_bytes(write.bytes))) {
      throw Error("cannot write the recorded program's memory", "a replay needs as much memory as the recording did");
    }
  }
  copy_registers(exec.after.value(), task.change_registers());
}

Call stub_exec(const process::Memory& memory) {
  return {SYS_execve, {put_text(memory, stub_program), scratch_arguments.value}};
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
