// The container that `perf record` writes, in its file and pipe forms, as the kernel's
// tools/perf/Documentation/perf.data-file-format.txt describes it.
#pragma once

#include <functional>
#include <map>
#include <unordered_map>

#include "core/cursor.h"
#include "core/mapping.h"
#include "core/trace/trace.h"
#include "pmu/perf/records.h"

namespace tally::pmu::perf_import {

struct RecordedEvent {
  perf_event_attr attr{};
  std::string name;  // empty if the file does not say
};

// What perf noted of the machine and the run. Any part may be missing.
struct Features {
  std::string hostname;
  std::string kernel_release;
  std::string perf_version;
  std::string architecture;
  std::string cpu;
  std::vector<std::string> command;
  std::vector<trace::Cpu> cpus;
  std::map<std::string, std::string, std::less<>> build_ids;  // by path, in hexadecimal
};

class PerfData {
 public:
  // Throws if the file is foreign or corrupt. One that was cut short reads as far as it goes.
  explicit PerfData(const std::string& path);

  const std::vector<RecordedEvent>& events() const { return events_; }
  const Features& features() const { return features_; }
  bool is_complete() const { return is_complete_; }
  bool has_hardware_trace() const { return has_hardware_trace_; }
  // An index of events(), from the kernel's id.
  std::optional<size_t> event_with_id(uint64_t id) const;

  // `event` is an index of events(). The record lasts for the call.
  using Visit = std::function<void(size_t event, const perf::Record& record)>;
  void read_in_file_order(const Visit& visit) const;
  // Each CPU has its own buffer, so the file is in time order only from one round of emptying them to the next but one.
  void read_in_time_order(const Visit& visit) const;

 private:
  // Calls `visit` with each record, once any compression is undone. False if the last one is cut short.
  bool for_each_record(const std::function<void(const perf_event_header&, Bytes)>& visit) const;
  std::pair<size_t, perf::Record> parse(Bytes record) const;

  void read_file_header(Cursor& header);
  void read_pipe_record(const perf_event_header& header, Bytes record);
  void add_event(Bytes attr, Bytes ids);
  void read_feature(uint64_t feature, Cursor cursor);
  void read_event_names(Cursor& cursor);

  std::string path_;
  Mapping file_;
  Bytes data_;
  bool is_complete_ = true;
  bool has_hardware_trace_ = false;
  std::vector<RecordedEvent> events_;
  std::unordered_map<uint64_t, size_t> event_by_id_;
  Features features_;
};

}  // namespace tally::pmu::perf_import
