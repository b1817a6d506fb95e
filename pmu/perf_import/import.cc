#include "pmu/perf_import/import.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/utsname.h>

#include <algorithm>

#include "core/error.h"
#include "core/file_stamp.h"
#include "core/files.h"
#include "core/symbols/elf/elf_file.h"
#include "core/text.h"
#include "pmu/perf/captured_stack.h"
#include "pmu/perf_import/perf_data.h"

namespace tally::pmu::perf_import {
namespace {

// Given for a file that must not be trusted, since no file has it.
constexpr std::string_view impossible_build_id = "none";

struct EventBooks {
  uint64_t samples = 0;
  uint64_t weight = 0;
  uint64_t lost_in_ring = 0;  // of any event that shared the buffer
  uint64_t lost_samples = 0;
  uint64_t throttles = 0;
};

// What must be known before the trace's header can be written.
struct Survey {
  std::vector<EventBooks> books;
  uint64_t first_time = UINT64_MAX;
  uint64_t last_time = 0;
  // A symbol of the kernel, and where it was: the kernel moves at each boot.
  std::string kernel_symbol;
  uint64_t kernel_address = 0;
};

uint64_t period_of(const perf_event_attr& attr, const perf::SampleRecord& sample) {
  if ((attr.sample_type & PERF_SAMPLE_PERIOD) != 0) return sample.period;
  return attr.freq != 0 ? 1 : attr.sample_period;
}

Survey survey_of(const PerfData& file) {
  constexpr std::string_view kernel_name = "[kernel.kallsyms]";
  Survey survey{.books = std::vector<EventBooks>(file.events().size())};
  file.read_in_file_order([&](size_t event, const perf::Record& record) {
    EventBooks& books = survey.books[event];
    if (record.origin.time != 0) survey.first_time = std::min(survey.first_time, record.origin.time);
    survey.last_time = std::max(survey.last_time, record.origin.time);
    if (const auto* sample = std::get_if<perf::SampleRecord>(&record.body)) {
      ++books.samples;
      books.weight += period_of(file.events()[event].attr, *sample);
    } else if (const auto* lost = std::get_if<perf::LostRecord>(&record.body)) {
      (record.type == PERF_RECORD_LOST ? books.lost_in_ring : books.lost_samples) += lost->count;
    } else if (const auto* throttle = std::get_if<perf::ThrottleRecord>(&record.body)) {
      books.throttles += throttle->stopped ? 1 : 0;
    } else if (const auto* map = std::get_if<perf::MapRecord>(&record.body)) {
      if (!map->in_kernel || !map->path.starts_with(kernel_name)) return;
      survey.kernel_symbol = map->path.substr(kernel_name.size());
      survey.kernel_address = map->file_offset;
    }
  });
  survey.first_time = std::clamp<uint64_t>(survey.first_time, 1, std::max<uint64_t>(survey.last_time, 1));
  return survey;
}

bool is_from_this_kernel(const Features& features, const Survey& survey) {
  utsname host{};
  if (::uname(&host) != 0 || features.hostname != host.nodename || features.kernel_release != host.release)
    return false;
  if (survey.kernel_address == 0) return true;
  const std::string symbols = try_read_file("/proc/kallsyms").value_or("");
  const size_t name = symbols.find(fmt::format(" {}\n", survey.kernel_symbol));
  if (name == std::string::npos) return false;
  const size_t line = symbols.rfind('\n', name) + 1;
  return parse_unsigned(std::string_view(symbols).substr(line, symbols.find(' ', line) - line), 16) ==
         survey.kernel_address;
}

symbols::Architecture architecture_of(const std::string& path, const Features& features) {
  if (features.architecture.empty()) return symbols::host_architecture;
  if (features.architecture == "x86_64") return symbols::Architecture::x86_64;
  if (features.architecture == "aarch64") return symbols::Architecture::aarch64;
  throw Error(fmt::format("{} was recorded on {}", path, features.architecture),
              "only recordings from x86-64 and AArch64 can be imported");
}

// Nanoseconds since 1970, or 0 where unknown.
struct FileDates {
  uint64_t created = 0;
  uint64_t modified = 0;
  uint64_t changed = 0;
};

FileDates dates_of(const std::string& path) {
  struct statx status{};
  if (::statx(AT_FDCWD, path.c_str(), 0, STATX_BTIME | STATX_MTIME | STATX_CTIME, &status) != 0) return {};
  const auto date = [](const statx_timestamp& time) { return nanoseconds_of({time.tv_sec, time.tv_nsec}); };
  return {date(status.stx_btime), date(status.stx_mtime), date(status.stx_ctime)};
}

bool is_software(const perf_event_attr& attr, uint64_t config) {
  return attr.type == PERF_TYPE_SOFTWARE && attr.config == config;
}

trace::EventType trace_event_of(const RecordedEvent& recorded, const EventBooks& books) {
  const perf_event_attr& attr = recorded.attr;
  const bool is_clock = is_software(attr, PERF_COUNT_SW_CPU_CLOCK) || is_software(attr, PERF_COUNT_SW_TASK_CLOCK);
  trace::EventType event{.name = recorded.name,
                         .encoding = fmt::format("type={} config={:#x}", attr.type, attr.config),
                         .period = attr.sample_period,
                         .unit = is_clock ? trace::Unit::nanoseconds : trace::Unit::count,
                         .engine = "perf"};
  if (event.name.empty()) event.name = event.encoding;
  if (attr.freq != 0) event.period = books.samples == 0 ? 0 : books.weight / books.samples;
  return event;
}

// As with "perf record --call-graph lbr".
bool has_branch_call_stack(const perf_event_attr& attr) {
  return (attr.sample_type & PERF_SAMPLE_BRANCH_STACK) != 0 &&
         (attr.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK) != 0;
}

// Each branch is a call that has not returned, innermost first, as three words: from, to and flags.
void take_branch_callers(const perf::Words& branches, perf::CapturedStack& stack) {
  constexpr size_t words_each = 3;
  // A sample in the kernel may lack the place where it was entered. The innermost call's target is in that function.
  if (stack.user_chain.empty() && !branches.empty()) stack.user_chain.push_back(branches[1]);
  stack.user_chain.resize(std::min<size_t>(stack.user_chain.size(), 1));
  // The chain holds return addresses, which are named by the byte before them.
  for (size_t i = 0; i < branches.size(); i += words_each) stack.user_chain.push_back(branches[i] + 1);
  // The file does not say whether older calls were pushed out, so the unwind tables must confirm the outermost frame.
  stack.user_chain_complete = false;
}

std::string_view note_on_stacks(const perf_event_attr& attr) {
  if ((attr.sample_type & PERF_SAMPLE_STACK_USER) != 0) return {};
  if (has_branch_call_stack(attr)) {
    return "its callers come from the CPU's last branch record, which holds only the innermost 8 to 32 calls";
  }
  if ((attr.sample_type & PERF_SAMPLE_CALLCHAIN) == 0) return "it was recorded without -g, so it has no callers";
  if (attr.exclude_callchain_user != 0) return "it has no user-mode callers";
  return "its stacks follow frame pointers, so they miss callers wherever code was built without them";
}

class Converter {
 public:
  explicit Converter(const std::string& path)
      : path_(path), file_(path), survey_(survey_of(file_)), dates_(dates_of(path)) {
    options_.live = false;
    options_.same_kernel = is_from_this_kernel(file_.features(), survey_);
    options_.architecture = architecture_of(path, file_.features());
    describe();
  }

  const trace::Header& header() const { return header_; }

  Imported convert(trace::Writer& writer) {
    Recorder recorder(writer, options_);
    file_.read_in_time_order([&](size_t event, const perf::Record& record) {
      if (const auto* sample = std::get_if<perf::SampleRecord>(&record.body)) {
        take_sample(recorder, event, record.origin, *sample);
      } else if (const auto* map = std::get_if<perf::MapRecord>(&record.body)) {
        if (!map->in_kernel)
          recorder.note_mapping(map->pid, perf::map_entry_of(*map), record.origin.time,
                                build_id_of(*map, record.origin.time));
      } else if (const auto* name = std::get_if<perf::NameRecord>(&record.body)) {
        if (name->exec) recorder.note_exec(name->pid);
        recorder.note_name(name->pid, name->tid, name->name);
      } else if (const auto* task = std::get_if<perf::TaskRecord>(&record.body)) {
        task->exit ? recorder.note_exit(task->pid, task->tid)
                   : recorder.note_fork(task->parent_pid, task->parent_tid, task->pid, task->tid);
      }
    });
    trace::Summary summary = recorder.finish(measurement());
    return {writer.path(), header_, std::move(summary), recorder.samples(), recorder.truncated_samples()};
  }

 private:
  uint64_t duration() const { return survey_.last_time - std::min(survey_.last_time, survey_.first_time); }

  void describe() {
    const Features& features = file_.features();
    header_ = {
        .start_time = survey_.first_time,
        .start_date = dates_.modified - std::min(dates_.modified, duration()),
        .command = features.command,
        .host = {{"architecture", features.architecture}, {"cpu", features.cpu}, {"kernel", features.kernel_release}},
        .conditions = {{"imported_from", std::string(trim("perf " + features.perf_version))}},
        .cpus = features.cpus};
    std::erase_if(header_.host, [](const auto& fact) { return fact.second.empty(); });
    if (file_.has_hardware_trace()) header_.notes.emplace_back("the recording's hardware trace was not imported");
    for (size_t i = 0; i < file_.events().size(); ++i) {
      const RecordedEvent& recorded = file_.events()[i];
      // perf adds this event to hear of mappings and threads.
      if (is_software(recorded.attr, PERF_COUNT_SW_DUMMY)) continue;
      trace::EventType event = trace_event_of(recorded, survey_.books[i]);
      if (std::ranges::count(header_.events, event.name, &trace::EventType::name) != 0)
        event.name += fmt::format("#{}", i + 1);
      const std::string_view note = survey_.books[i].samples == 0 ? "" : note_on_stacks(recorded.attr);
      if (!note.empty()) header_.notes.push_back(fmt::format("{}: {}", event.name, note));
      columns_[i] = static_cast<uint16_t>(header_.events.size());
      header_.events.push_back(std::move(event));
    }
    if (std::ranges::all_of(survey_.books, [](const EventBooks& books) { return books.samples == 0; })) {
      throw Error(fmt::format("{} has no samples", path_), "record for longer, or with a shorter period");
    }
    totals_.resize(header_.events.size());
  }

  // A date that is no later than the first record. perf creates its file before it starts, but a copy is younger.
  uint64_t earliest_start() const {
    const uint64_t latest = dates_.modified - std::min(dates_.modified, duration());
    return dates_.created != 0 ? std::min(dates_.created, latest) : latest;
  }

  std::string build_id_of(const perf::MapRecord& map, uint64_t time) const {
    if (!map.build_id.empty()) return symbols::hex_bytes(map.build_id);
    const FileDates file = map.path.starts_with('/') ? dates_of(std::string(map.path)) : FileDates{};
    const uint64_t mapped = earliest_start() + (time - std::min(time, survey_.first_time));
    // perf reads its table of build ids from the files as they are when it ends, so the table is wrong for a file that
    // was overwritten during the recording.
    if (file.changed > mapped && file.changed <= dates_.modified) return std::string(impossible_build_id);
    const auto& known = file_.features().build_ids;
    if (const auto found = known.find(map.path); found != known.end()) return found->second;
    // The inode is then all there is to go by, and a rebuilt file often gets the old one's.
    const bool may_differ = map.path == "[vdso]" ? !options_.same_kernel : file.changed > mapped;
    return std::string(may_differ ? impossible_build_id : "");
  }

  void count(uint16_t column, uint64_t weight) {
    if (!__builtin_add_overflow(totals_[column], weight, &totals_[column])) return;
    throw Error(fmt::format("{} is corrupt: a total does not fit in 64 bits", path_), "copy or record it again");
  }

  // With "perf record -e '{a,b}:S'", each event of the group weighs what it has counted since the last sample.
  void read_counters(size_t event, const perf::Origin& origin, const perf::SampleRecord& sample,
                     trace::Sample& columns) {
    counters_.clear();
    for (const perf::Reading& reading : sample.readings) {
      const std::optional<size_t> owner = file_.event_with_id(reading.id);
      if (!owner || !columns_.contains(*owner) || counters_.size() == trace::event_limit) continue;
      const Tid counted = file_.events()[*owner].attr.inherit != 0 ? origin.tid : Tid{};
      uint64_t& last = last_readings_[{reading.id, counted}];
      const uint64_t advance = reading.value - std::min(std::exchange(last, reading.value), reading.value);
      if (*owner == event) {
        columns.weight = advance;
      } else if (advance != 0) {
        counters_.push_back({columns_[*owner], advance});
        count(columns_[*owner], advance);
      }
    }
    columns.counters = counters_;
  }

  void take_stack(const perf_event_attr& attr, const perf::SampleRecord& sample) {
    perf::Layout layout = perf::Layout::of(attr);
    perf::SampleRecord unwindable = sample;
    // Registers are also sampled for their own sake, and are of no use here without the stack.
    if ((attr.sample_type & PERF_SAMPLE_STACK_USER) == 0) {
      layout.sample_type &= ~uint64_t{PERF_SAMPLE_REGS_USER};
      unwindable.register_abi = PERF_SAMPLE_REGS_ABI_NONE;
    }
    stack_.take(unwindable, layout, options_.architecture);
    if (sample.in_kernel && stack_.kernel_chain.empty()) stack_.kernel_chain.push_back(sample.ip.value);
    if (attr.sample_max_stack != 0 && stack_.kernel_chain.size() + stack_.user_chain.size() >= attr.sample_max_stack) {
      stack_.user_chain_complete = false;
    }
    if (has_branch_call_stack(attr) && !stack_.registers) take_branch_callers(sample.branches, stack_);
  }

  void take_sample(Recorder& recorder, size_t event, const perf::Origin& origin, const perf::SampleRecord& sample) {
    if (!columns_.contains(event)) return;
    const perf_event_attr& attr = file_.events()[event].attr;
    trace::Sample columns{.event = columns_[event],
                          .time = origin.time,
                          .weight = period_of(attr, sample),
                          .cpu = origin.cpu && *origin.cpu < INT32_MAX ? static_cast<int>(*origin.cpu) : -1,
                          .latency = sample.weight,
                          .data_source = sample.data_source};
    if (sample.data_address) columns.data_address = sample.data_address.value;
    read_counters(event, origin, sample, columns);
    count(columns.event, columns.weight);
    take_stack(attr, sample);
    recorder.record(stack_.sample(origin.pid, origin.tid, columns));
  }

  Measurement measurement() const {
    const bool ring_overflowed =
        std::ranges::any_of(survey_.books, [](const EventBooks& books) { return books.lost_in_ring != 0; });
    Measurement result;
    result.wall_time = duration();
    for (const auto& [event, column] : columns_) {
      const EventBooks& books = survey_.books[event];
      // Newer versions of perf report one loss in both ways.
      Count count{totals_[column], Quality::incomplete, "perf", std::max(books.lost_in_ring, books.lost_samples)};
      if (!file_.is_complete()) {
        count.note = "the recording is truncated, or perf did not finish";
      } else if (ring_overflowed || count.lost != 0) {
        count.note = "perf's buffer overflowed";
      } else if (books.throttles != 0) {
        count.note = fmt::format("the kernel held sampling back {} times", group_digits(books.throttles));
      } else {
        // Even at a period of 1, the file has no count to check the samples against.
        count.quality = Quality::sampled;
      }
      result.counts.push_back(std::move(count));
    }
    return result;
  }

  std::string path_;
  PerfData file_;
  Survey survey_;
  FileDates dates_;
  RecorderOptions options_;
  trace::Header header_;
  std::map<size_t, uint16_t> columns_;  // from the file's events to the trace's
  std::vector<uint64_t> totals_;
  std::map<std::pair<uint64_t, Tid>, uint64_t> last_readings_;
  std::vector<trace::CounterValue> counters_;
  perf::CapturedStack stack_;
};

}  // namespace

Imported import_perf_data(const std::string& input, const std::string& output) {
  Converter converter(input);
  trace::Writer writer(output, converter.header());
  try {
    return converter.convert(writer);
  } catch (...) {
    writer.discard();
    throw;
  }
}

}  // namespace tally::pmu::perf_import
