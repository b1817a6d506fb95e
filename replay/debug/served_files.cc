#include "replay/debug/served_files.h"

#include <endian.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <filesystem>

#include "core/files.h"
#include "core/text.h"
#include "replay/debug/link.h"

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

std::vector<uint64_t> hex_numbers(std::string_view list) {
  std::vector<uint64_t> numbers;
  for (const std::string_view field : split(list, ',')) {
    const std::optional<uint64_t> number = parse_unsigned(field, 16);
    if (!number) break;
    numbers.push_back(*number);
  }
  return numbers;
}

// gdb asks by the loader's names, which are often links: libz.so.1 for libz.so.1.2.13. Those may have gone too.
std::optional<FileId> ServedFiles::find(const std::string& path, FileId program) const {
  if (recording_.file(program).path == path) return program;
  std::error_code ignored;
  const std::string resolved = std::filesystem::canonical(path, ignored);
  const std::string_view name = base_name(path);
  std::optional<FileId> namesake;
  for (uint32_t number = 1; number <= recording_.files(); ++number) {
    const std::string& known = recording_.file(FileId{number}).path;
    if (!known.empty() && (known == path || known == resolved)) return FileId{number};
    const bool is_library = name.find(".so") != std::string_view::npos;
    if (is_library && (std::string(base_name(known)) + '.').starts_with(std::string(name) + '.'))
      namesake = FileId{number};
  }
  return namesake;
}

std::string ServedFiles::answer(std::string_view request, FileId program) {
  const std::string_view operation = request.substr(0, request.find(':'));
  const std::string_view arguments = request.substr(std::min(operation.size() + 1, request.size()));
  if (operation == "setfs") return "F0";
  if (operation == "open") {
    const std::optional<FileId> file = find(from_hex_digits(arguments), program);
    if (!file) return std::string(no_such_file);
    Fd descriptor = open_file(store_.path_of(*file), O_RDONLY);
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
