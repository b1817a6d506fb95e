// The header and features of perf.data. record_stream.cc reads its records.
#include "pmu/perf_import/perf_data.h"

#include <sys/stat.h>

#include <algorithm>
#include <array>

#include "core/error.h"
#include "core/symbols/elf/elf_file.h"
#include "core/text.h"
#include "core/trace/container.h"
#include "pmu/perf_import/record_types.h"

namespace tally::pmu::perf_import {
namespace {

constexpr uint64_t pipe_header_size = 16;

enum Feature : uint64_t {
  build_id_feature = 2,
  hostname_feature = 3,
  release_feature = 4,
  version_feature = 5,
  architecture_feature = 6,
  cpu_count_feature = 7,
  cpu_name_feature = 8,
  command_feature = 11,
  event_names_feature = 12,
  cpu_topology_feature = 13,
  numa_topology_feature = 14,
  directory_feature = 24,
};

struct FileSection {
  uint64_t offset;
  uint64_t size;

  bool fits(Bytes file) const { return offset <= file.size() && size <= file.size() - offset; }
};

Bytes bytes_of(const FileSection& section, Bytes file, std::string_view subject) {
  Cursor cursor(file, subject);
  cursor.seek(section.offset);
  return cursor.take(section.size);
}

Error directory_error(const std::string& path) {
  return Error(fmt::format("{} is a recording of several files, which cannot be imported", path),
               "run 'perf record' without --threads");
}

Mapping map_perf_data(const std::string& path) {
  struct stat status{};
  check_os(::stat(path.c_str(), &status), "read {}", path);
  if (S_ISDIR(status.st_mode) && ::stat((path + "/data").c_str(), &status) == 0) throw directory_error(path);
  if (!S_ISREG(status.st_mode)) {
    throw Error(fmt::format("{} is not a regular file", path), "name a perf.data file; save a piped one first");
  }
  Mapping file = status.st_size == 0 ? Mapping() : map_file(path);
  const std::string_view magic = as_text(file.bytes()).substr(0, 8);
  if (magic == "PERFILE2") return file;
  if (magic == "2ELIFREP" || magic == "PERFFILE") {
    throw Error(fmt::format("{} is from a big-endian machine or from a perf older than 3.4", path),
                "record it again with a current perf, on x86-64 or AArch64");
  }
  throw Error(fmt::format("{} is not a perf.data file", path), trace::is_trace_file(path)
                                                                   ? "it is a Tally trace: open it with 'tally report'"
                                                                   : "name a file that 'perf record' wrote");
}

std::string take_padded_string(Cursor& cursor) {
  const std::string_view padded = as_text(cursor.take(cursor.read<uint32_t>()));
  return std::string(padded.substr(0, padded.find('\0')));
}

std::vector<std::string> take_string_list(Cursor& cursor) {
  std::vector<std::string> strings;
  for (auto left = cursor.read<uint32_t>(); left > 0; --left) strings.push_back(take_padded_string(cursor));
  return strings;
}

void take_build_id(Cursor& cursor, Features& features) {
  constexpr uint16_t has_size = 1 << 15;
  constexpr size_t longest = 20;
  const auto header = cursor.read<perf_event_header>();
  Cursor body = cursor.split(header.size - sizeof header);
  body.skip(sizeof(Pid));
  const Bytes id = body.take(longest + 4);
  const size_t size = (header.misc & has_size) != 0 ? std::min<size_t>(id[longest], longest) : longest;
  features.build_ids[std::string(body.read_c_string())] = symbols::hex_bytes(id.first(size));
}

void take_cpu_count(Cursor& cursor, std::vector<trace::Cpu>& cpus) {
  constexpr uint32_t most_cpus = 1 << 16;
  cpus.resize(std::min(cursor.read<uint32_t>(), most_cpus));
  for (size_t i = 0; i < cpus.size(); ++i) cpus[i].cpu = static_cast<int>(i);
}

void take_cpu_topology(Cursor& cursor, std::vector<trace::Cpu>& cpus) {
  take_string_list(cursor);  // the CPUs of each socket
  take_string_list(cursor);  // and of each core
  // The first version of this feature ends here.
  if (cursor.remaining() < cpus.size() * 2 * sizeof(int32_t)) return;
  for (trace::Cpu& cpu : cpus) {
    cpu.core = cursor.read<int32_t>();
    cpu.socket = cursor.read<int32_t>();
  }
}

void take_numa_topology(Cursor& cursor, std::vector<trace::Cpu>& cpus) {
  for (auto left = cursor.read<uint32_t>(); left > 0; --left) {
    const auto node = cursor.read<int32_t>();
    cursor.skip(2 * sizeof(uint64_t));  // its memory
    for (const int cpu : parse_cpu_list(take_padded_string(cursor)).value_or(std::vector<int>())) {
      if (cpu < std::ssize(cpus)) cpus[cpu].node = node;
    }
  }
}

}  // namespace

PerfData::PerfData(const std::string& path) : path_(path), file_(map_perf_data(path)) {
  Cursor header(file_.bytes(), path_);
  header.skip(8);
  if (header.read<uint64_t>() == pipe_header_size) {
    data_ = header.take(header.remaining());
  } else {
    read_file_header(header);
  }
  is_complete_ &= for_each_record([&](const perf_event_header& type, Bytes record) { read_pipe_record(type, record); });
  if (events_.empty()) throw Error(fmt::format("{} describes no events", path_), "record it again");
}

void PerfData::read_file_header(Cursor& header) {
  const Bytes file = file_.bytes();
  const auto entry_size = header.read<uint64_t>();
  Cursor entries(bytes_of(header.read<FileSection>(), file, path_), path_);
  while (!entries.at_end()) {
    const Bytes attr = entries.take(entry_size - sizeof(FileSection));
    add_event(attr, bytes_of(entries.read<FileSection>(), file, path_));
  }

  FileSection data = header.read<FileSection>();
  header.skip(sizeof(FileSection));
  // perf fills in the size as it exits.
  is_complete_ = data.size != 0 && data.fits(file);
  if (!is_complete_) data.size = file.size() - std::min<uint64_t>(data.offset, file.size());
  data_ = bytes_of(data, file, path_);
  if (!is_complete_) return;

  Cursor sections(file.subspan(data.offset + data.size), path_);
  const auto present = header.read<std::array<uint64_t, 4>>();
  for (uint64_t feature = 0; feature < 64 * present.size() && is_complete_; ++feature) {
    if ((present[feature / 64] >> feature % 64 & 1) == 0) continue;
    const auto section =
        sections.remaining() < sizeof(FileSection) ? FileSection{UINT64_MAX} : sections.read<FileSection>();
    is_complete_ = section.fits(file);
    if (is_complete_) read_feature(feature, {bytes_of(section, file, path_), path_});
  }
}

// The pipe form has as records what the file form has in its header.
void PerfData::read_pipe_record(const perf_event_header& header, Bytes record) {
  Cursor cursor(record, path_);
  if (header.type == build_id_record) return take_build_id(cursor, features_);
  cursor.skip(sizeof header);
  if (header.type == hardware_trace_record) has_hardware_trace_ = true;
  if (header.type == feature_record) {
    const auto feature = cursor.read<uint64_t>();
    read_feature(feature, cursor);
  } else if (header.type == attr_record) {
    Cursor size = cursor;
    size.skip(offsetof(perf_event_attr, size));
    const Bytes attr = cursor.take(size.read<uint32_t>());
    add_event(attr, cursor.take(cursor.remaining()));
  }
}

void PerfData::add_event(Bytes attr, Bytes ids) {
  if (events_.size() == trace::event_limit) {
    throw Error(fmt::format("{} has more than {} events", path_, trace::event_limit), "record fewer at once");
  }
  // The structure grows with each kernel.
  std::ranges::copy(attr.first(std::min(attr.size(), sizeof(perf_event_attr))),
                    reinterpret_cast<uint8_t*>(&events_.emplace_back().attr));
  const perf::Words words{ids};
  for (size_t i = 0; i < words.size(); ++i) event_by_id_[words[i]] = events_.size() - 1;
}

void PerfData::read_event_names(Cursor& cursor) {
  const auto count = cursor.read<uint32_t>();
  const auto attr_size = cursor.read<uint32_t>();
  for (size_t i = 0; i < std::min<size_t>(count, events_.size()); ++i) {
    cursor.skip(attr_size);
    const auto ids = cursor.read<uint32_t>();
    events_[i].name = take_padded_string(cursor);
    cursor.skip(ids * sizeof(uint64_t));
  }
}

void PerfData::read_feature(uint64_t feature, Cursor cursor) {
  if (cursor.at_end()) return;
  switch (feature) {
    case build_id_feature:
      while (!cursor.at_end()) take_build_id(cursor, features_);
      break;
    case hostname_feature: features_.hostname = take_padded_string(cursor); break;
    case release_feature: features_.kernel_release = take_padded_string(cursor); break;
    case version_feature: features_.perf_version = take_padded_string(cursor); break;
    case architecture_feature: features_.architecture = take_padded_string(cursor); break;
    case cpu_count_feature: take_cpu_count(cursor, features_.cpus); break;
    case cpu_name_feature: features_.cpu = take_padded_string(cursor); break;
    case command_feature: features_.command = take_string_list(cursor); break;
    case event_names_feature: read_event_names(cursor); break;
    case cpu_topology_feature: take_cpu_topology(cursor, features_.cpus); break;
    case numa_topology_feature: take_numa_topology(cursor, features_.cpus); break;
    case directory_feature: throw directory_error(path_);
    default: break;
  }
}

std::optional<size_t> PerfData::event_with_id(uint64_t id) const {
  const auto found = event_by_id_.find(id);
  return found == event_by_id_.end() ? std::nullopt : std::optional(found->second);
}

}  // namespace tally::pmu::perf_import
