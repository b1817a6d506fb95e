#include "pmu/marked_programs.h"

#include <sys/wait.h>

#include <algorithm>
#include <filesystem>

#include "core/error.h"
#include "core/files.h"
#include "core/symbols/elf/elf_file.h"
#include "core/text.h"
#include "pmu/tracing/marks.h"

namespace tally::pmu {
namespace {

// Each costs a run of the loader, which takes about a millisecond.
constexpr size_t most_programs_to_search = 16;
constexpr size_t most_words_to_try = 256;
constexpr size_t longest_script = 64 << 10;

#if defined(__x86_64__)
constexpr std::string_view marker_engine = "translate";

bool has_begin_marker(Bytes code) {
  // The marker is a long no-op, which compilers emit only with a displacement of 0.
  constexpr std::string_view start = "\x0f\x1f\x80";
  const std::string_view text = as_text(code);
  for (size_t at = text.find(start); at != std::string_view::npos; at = text.find(start, at + 1)) {
    if (x86_region_marker(code.subspan(at)) == RegionMarker::begin) return true;
  }
  return false;
}
#else
constexpr std::string_view marker_engine = "step";

// Data shares the segment, so the `mov x0, xN` before the marker must be there too.
bool has_begin_marker(Bytes code) {
  std::array<uint32_t, 2> words{};
  for (size_t at = 0; at + sizeof words <= code.size(); at += sizeof words[0]) {
    std::memcpy(words.data(), &code[at], sizeof words);
    if (aarch64_region_marker(words[1]) == RegionMarker::begin && (words[0] & 0xffe0ffff) == 0xaa0003e0) return true;
  }
  return false;
}
#endif

// Null if it is no ELF file, or may not be read.
std::unique_ptr<symbols::ElfFile> open_if_elf(const std::string& path) {
  try {
    return symbols::ElfFile::open(path, symbols::ElfFile::Use::brief);
  } catch (const Error&) {
    return nullptr;
  }
}

bool is_marked(const std::string& path) {
  const auto elf = open_if_elf(path);
  return elf != nullptr && std::ranges::any_of(elf->segments(), [&](const symbols::Segment& segment) {
           const Bytes rest = elf->image().subspan(std::min<uint64_t>(segment.file_offset, elf->image().size()));
           const Bytes code = rest.first(std::min<uint64_t>(segment.file_size, rest.size()));
           return segment.executable && (has_begin_marker(code) || has_callgrind_requests(code));
         });
}

std::string output_of(process::Command command) {
  Pipe pipe = make_pipe();
  command.before_exec = {[&] {
    const int fd = pipe.write_end.get();
    return ::dup2(fd, STDOUT_FILENO) < 0 || ::dup2(fd, STDERR_FILENO) < 0 ? errno : 0;
  }};
  process::Child child(command);
  pipe.write_end.reset();
  child.release();
  std::string text;
  std::array<char, 4096> buffer{};
  while (const ssize_t size =
             check_os(retry_interrupted([&] { return ::read(pipe.read_end.get(), buffer.data(), buffer.size()); }),
                      "read a pipe")) {
    text.append(buffer.data(), size);
  }
  retry_interrupted([&] { return ::waitpid(raw(child.pid()), nullptr, 0); });
  return text;
}

// Only the loader knows where it would find them. glibc's and musl's list them, and run none of their code.
void add_libraries(const symbols::ElfFile& program, const process::Command& command, std::set<std::string>& files) {
  const Elf64_Phdr* request = program.program_header(PT_INTERP);
  if (request == nullptr) return;
  const std::string_view name = as_text(program.bytes_at(request->p_vaddr, request->p_filesz));
  const std::string loader(name.substr(0, name.find('\0')));
  if (!base_name(loader).starts_with("ld-") || !path_exists(loader)) return;
  // $ORIGIN is the folder of the file itself, and not of a link to it.
  std::error_code error;
  const std::string path = std::filesystem::canonical(program.path(), error);
  const std::string listing = output_of({{loader, "--list", error ? program.path() : path}, command.environment});
  for (std::string_view line : split(listing, '\n')) {
    // "NAME => PATH (ADDRESS)" or "PATH (ADDRESS)".
    if (const size_t arrow = line.find(" => "); arrow != std::string_view::npos) line.remove_prefix(arrow + 4);
    line = trim(line.substr(0, line.rfind(" (0x")));
    if (line.find('/') != std::string_view::npos) files.emplace(line);
  }
}

std::vector<std::string> shell_words(std::string text) {
  std::ranges::replace_if(
      text, [](char c) { return std::string_view("\"'`;&|()<>!=").find(c) != std::string_view::npos; }, ' ');
  const std::vector<std::string_view> words = split_words(text);
  return {words.begin(), words.end()};
}

std::optional<std::string> program_named(const std::string& word) {
  if (word.starts_with('-')) return std::nullopt;
  try {
    return process::find_program(word);
  } catch (const Error&) {
    return std::nullopt;
  }
}

std::vector<std::string> paths_in_script(const std::string& path) {
  std::error_code error;
  if (std::filesystem::file_size(path, error) > longest_script) return {};
  const std::string text = try_read_file(path).value_or("");
  std::vector<std::string> words = shell_words(text.starts_with("#!") ? text : "");
  std::erase_if(words, [](const std::string& word) { return word.find('/') == std::string::npos; });
  return words;
}

}  // namespace

std::optional<std::string> find_marked_file(const std::set<std::string>& paths) {
  const auto found = std::ranges::find_if(paths, is_marked);
  return found == paths.end() ? std::nullopt : std::optional(*found);
}

std::set<std::string> files_run_by(const process::Command& command) {
  std::vector<std::string> words;
  for (const std::string& argument : command.arguments) {
    words.push_back(argument);
    std::vector<std::string> parts = shell_words(argument);
    if (parts != std::vector{argument}) words.insert(words.end(), parts.begin(), parts.end());
  }
  std::set<std::string> files;
  for (size_t i = 0, programs = 0; i < std::min(words.size(), most_words_to_try) && programs < most_programs_to_search;
       ++i) {
    const std::optional<std::string> path = program_named(words[i]);
    if (!path || !files.insert(*path).second) continue;
    ++programs;
    if (const auto elf = open_if_elf(*path)) {
      add_libraries(*elf, command, files);
    } else {
      std::ranges::move(paths_in_script(*path), std::back_inserter(words));
    }
  }
  return files;
}

std::string unread_markers_note(const std::string& path) {
  return fmt::format("{} marks regions, which the perf engine does not count; add --engine {} to have them", path,
                     marker_engine);
}

}  // namespace tally::pmu
