#include "pmu/conditions.h"

#include <fcntl.h>
#include <unistd.h>

#include <filesystem>

#include "core/error.h"
#include "core/files.h"
#include "core/log.h"
#include "core/process/maps.h"
#include "core/symbols/elf/elf_file.h"
#include "core/text.h"

namespace tally::pmu {
namespace {

std::string start_of_file(const std::string& path, size_t size) {
  const Fd file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::string text(size, '\0');
  text.resize(std::max<ssize_t>(::read(file.get(), text.data(), size), 0));
  return text;
}

// FNV-1a, which is the same in every build.
uint32_t short_digest(std::string_view text) {
  uint32_t digest = 2166136261;
  for (const char letter : text) digest = (digest ^ static_cast<uint8_t>(letter)) * 16777619;
  return digest;
}

// Cloud hosts give many models one name, and hide features, so the name alone will not do.
std::string native_cpu_profile() {
  const std::string first_cpu = start_of_file("/proc/cpuinfo", 4096);
  const auto field = [&](std::string_view name) { return std::string(find_field(first_cpu, name).value_or("")); };
  const std::string name = field("model name").empty() ? "CPU part " + field("CPU part") : field("model name");
  return fmt::format("native ({}, {:08x})", name,
                     short_digest(field("cache size") + field("flags") + field("Features")));
}

// The library that the program's loader would choose, for an engine that does not see the program's memory.
std::set<std::string> expected_libc(std::string program) {
  const std::string start = start_of_file(program, 256);
  if (start.starts_with("#!")) {
    const std::string_view line = trim(std::string_view(start).substr(2));
    program = line.substr(0, line.find_first_of(" \t\n"));
  }
  const auto elf = symbols::ElfFile::open(program, symbols::ElfFile::Use::brief);
  const Elf64_Phdr* request = elf->program_header(PT_INTERP);
  if (request == nullptr) return {};
  const std::string_view name = as_text(elf->bytes_at(request->p_vaddr, request->p_filesz));
  std::error_code ignored;
  const std::filesystem::path loader = std::filesystem::canonical(name.substr(0, name.find('\0')), ignored);
  if (is_libc(loader.native())) return {loader};
  const std::string search = environment_value("LD_LIBRARY_PATH").value_or("") + ":" + loader.parent_path().native();
  for (const std::string_view folder : split(search, ':')) {
    const std::string path = fmt::format("{}/libc.so.6", folder);
    if (path_exists(path)) return {path};
  }
  return {loader};
}

std::string libc_of(const Target& target) {
  try {
    if (!target.pid) return describe_libcs(expected_libc(process::find_program(target.command.arguments.front())));
    std::set<std::string> paths;
    for (const process::MapEntry& entry : process::read_maps(main_thread(*target.pid))) {
      if (is_libc(entry.path)) paths.insert(entry.path);
    }
    return path_exists(fmt::format("/proc/{}", *target.pid)) ? describe_libcs(paths) : "unknown";
  } catch (const Error&) {
    return "unknown";
  }
}

}  // namespace

bool is_libc(std::string_view path) {
  const std::string_view name = base_name(path);
  return name.starts_with("libc.so") || name.starts_with("libc-2.") || name.starts_with("ld-musl-");
}

std::string describe_libcs(const std::set<std::string>& paths) {
  std::set<std::string> names;
  for (const std::string& path : paths) {
    std::string identity = "unreadable";
    try {
      const auto elf = symbols::ElfFile::open(path, symbols::ElfFile::Use::brief);
      identity = elf->build_id().empty() ? fmt::format("digest {:08x}", short_digest(as_text(elf->image())))
                                         : "build id " + elf->build_id();
    } catch (const Error& error) {
      explain("cannot identify the C library: {}", error.what());
    }
    names.insert(fmt::format("{} ({})", base_name(path), identity));
  }
  return names.empty() ? "none, or linked statically" : join(std::vector(names.begin(), names.end()), ", ");
}

void add_default_conditions(const Target& target, Measurement& measurement) {
  if (!measurement.conditions.contains("cpu_profile")) measurement.conditions["cpu_profile"] = native_cpu_profile();
  const bool has_program = target.pid || (!target.whole_system && !target.command.arguments.empty());
  if (has_program && !measurement.conditions.contains("libc")) measurement.conditions["libc"] = libc_of(target);
}

}  // namespace tally::pmu
