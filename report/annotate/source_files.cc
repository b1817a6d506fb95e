#include "report/annotate/source_files.h"

#include <sys/stat.h>

#include <algorithm>

#include "core/error.h"
#include "core/files.h"
#include "core/symbols/elf/debuginfod.h"
#include "core/symbols/paths.h"
#include "core/text.h"

namespace tally::annotate {
namespace {

using Status = SourceFile::Status;

constexpr off_t source_size_limit = 64 << 20;

// Of the languages that compile to native code, and of the tools that generate code with line directives.
constexpr std::string_view source_suffixes =
    "c h i cc cp cpp cxx c++ cppm ccm cxxm ixx ii hh hp hpp hxx h++ tcc tpp txx icc inl ipp inc def m mm cu cuh hip cl "
    "ispc s sx asm nasm rs go zig d di swift nim cr odin jl kt v vala hs lhs hsc ml mli mll mly pas pp adb ads ada "
    "f for ftn fpp f77 f90 f95 f03 f08 cob cbl pyx pxd pxi xs y yy ypp l ll lex lpp rl re gperf";

bool has_source_name(std::string_view path) {
  const std::string_view name = base_name(path);
  if (const size_t dot = name.rfind('.'); dot != std::string_view::npos) {
    return dot != 0 && std::ranges::count(split(source_suffixes, ' '), to_lower(name.substr(dot + 1))) != 0;
  }
  // The headers of the C++ library, and of a few others, have no suffix.
  return path.starts_with("/usr/include/") || path.find("/include/c++/") != std::string_view::npos ||
         path.find("/include/g++") != std::string_view::npos;
}

// Files of /proc claim to be regular and empty.
std::optional<uint64_t> modification_time_of_source(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size == 0 ||
      status.st_size > source_size_limit) {
    return std::nullopt;
  }
  return static_cast<uint64_t>(status.st_mtim.tv_sec) * 1'000'000'000 + status.st_mtim.tv_nsec;
}

SourceFile read_source(const std::string& path, bool newer_than_binary) {
  std::optional<std::string> text = try_read_file(path);
  if (!text) return {};
  return {Status::read, path, std::move(*text), newer_than_binary};
}

// How a path was come by. The user answers for what a source map names.
enum class Origin : uint8_t { recorded, mapped_folder, mapped_file };

SourceFile look_at(const std::string& path, Origin origin, const BuildFacts& build) {
  const std::optional<uint64_t> modified = modification_time_of_source(path);
  if (!modified) return {};
  // A link with the name of a source may lead to any file.
  if (origin != Origin::mapped_file && !has_source_name(symbols::real_path(path))) return {Status::not_source, path};
  const bool is_newer = build.modified != 0 && *modified > build.modified;
  if (is_newer && origin == Origin::recorded) return {Status::edited, path, {}, true};
  return read_source(path, is_newer);
}

// A mapping replaces whole components. One from "." applies to every relative path.
SourceFile look_under(const SourceMapping& mapping, const std::string& path, const BuildFacts& build) {
  std::string from = symbols::tidy_path(mapping.from);
  if (path == from) return look_at(mapping.to, Origin::mapped_file, build);
  if (!from.empty() && from != "/") from += '/';
  if (!path.starts_with(from) || (from.empty() && path.starts_with('/'))) return {};
  return look_at(symbols::join_path(mapping.to, std::string_view(path).substr(from.size())), Origin::mapped_folder,
                 build);
}

}  // namespace

SourceMapping parse_source_mapping(std::string_view text) {
  const size_t equals = text.find('=');
  if (equals == std::string_view::npos || equals == 0 || equals + 1 == text.size()) {
    throw Error(fmt::format("the source map '{}' is not OLD=NEW", text), "for example, /build/app=/home/me/app");
  }
  return {std::string(text.substr(0, equals)), std::string(text.substr(equals + 1))};
}

SourceFile find_source(const std::string& path, const BuildFacts& build, const std::vector<SourceMapping>& source_map) {
  SourceFile refused;
  for (const SourceMapping& mapping : source_map) {
    SourceFile file = look_under(mapping, path, build);
    if (file.status == Status::read) return file;
    if (file.status != Status::missing) refused = std::move(file);
  }
  SourceFile file = look_at(path, Origin::recorded, build);
  if (file.status == Status::read) return file;
  // A download is found by build id, so its date does not matter.
  const auto downloaded = has_source_name(path) ? symbols::download_source(build.build_id, path) : std::nullopt;
  if (downloaded && modification_time_of_source(*downloaded)) return read_source(*downloaded, false);
  return file.status != Status::missing ? file : refused;
}

}  // namespace tally::annotate
