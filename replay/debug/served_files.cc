#include "replay/debug/served_files.h"

#include <endian.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "core/files.h"
#include "replay/debug/link.h"
#include "replay/debug/proc_view.h"

namespace tally::replay {
namespace {

constexpr std::string_view no_such_file = "F-1,2";
constexpr std::string_view bad_request = "F-1,16";

std::string reply_with(std::string_view bytes) { return fmt::format("F{:x};{}", bytes.size(), escape_binary(bytes)); }

// The protocol's struct stat is big-endian. gdb needs only the mode and the size.
std::string status_reply(const Fd& file) {
  struct [[gnu::packed]] Status {
    uint32_t device, inode, mode, links, user, group, special_device;
    uint64_t size, block_size, blocks;
    std::array<uint32_t, 3> times;
  };
  const Status status{.mode = htobe32(S_IFREG | S_IRUSR), .size = htobe64(::lseek(file.get(), 0, SEEK_END))};
  return reply_with({reinterpret_cast<const char*>(&status), sizeof status});
}

}  // namespace

Fd ServedFiles::open(const std::string& path) {
  if (const std::optional<std::string> text = read_recorded_proc_file(debugger_, path)) {
    Fd file(check_os(::memfd_create("proc", MFD_CLOEXEC), "create a file in memory"));
    write_all(file.get(), *text, path);
    return file;
  }
  const std::optional<FileId> file = names_.find(path);
  return file ? open_file(debugger_.files().path_of(*file), O_RDONLY) : Fd();
}

std::string ServedFiles::answer(std::string_view request) {
  const std::string_view operation = request.substr(0, request.find(':'));
  const std::string_view arguments = request.substr(std::min(operation.size() + 1, request.size()));
  if (operation == "setfs") return "F0";
  if (operation == "readlink") {
    const std::optional<std::string> target = read_recorded_proc_link(debugger_, from_hex_digits(arguments));
    return target ? reply_with(*target) : std::string(no_such_file);
  }
  if (operation == "open") {
    Fd descriptor = open(from_hex_digits(arguments));
    if (!descriptor) return std::string(no_such_file);
    const auto number = static_cast<uint64_t>(descriptor.get());
    open_[number] = std::move(descriptor);
    return fmt::format("F{:x}", number);
  }
  if (operation != "close" && operation != "fstat" && operation != "pread") return {};
  const std::vector<uint64_t> numbers = hex_numbers(arguments);
  const auto file = numbers.empty() ? open_.end() : open_.find(numbers[0]);
  if (file == open_.end() || (operation == "pread" && numbers.size() != 3)) return std::string(bad_request);
  if (operation == "fstat") return status_reply(file->second);
  if (operation == "close") {
    open_.erase(file);
    return "F0";
  }
  // Escaping can double the size.
  std::string bytes(std::min<uint64_t>(numbers[1], GdbLink::packet_limit / 2 - 32), '\0');
  bytes.resize(
      std::max<ssize_t>(::pread(file->second.get(), bytes.data(), bytes.size(), static_cast<off_t>(numbers[2])), 0));
  return reply_with(bytes);
}

}  // namespace tally::replay
