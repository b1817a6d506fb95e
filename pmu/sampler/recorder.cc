#include "pmu/sampler/recorder.h"

#include <algorithm>
#include <mutex>

#include "core/clock.h"
#include "core/error.h"
#include "core/files.h"
#include "core/text.h"
#include "pmu/sampler/namer.h"
#include "pmu/sampler/pauses.h"
#include "pmu/sampler/stack_sources.h"

namespace tally::pmu {
namespace {

// The processes as one source of events sees them.
struct ProcessTable {
  std::map<Pid, ProcessView> views;
  std::vector<Pid> ended;
  std::map<std::pair<Pid, Tid>, size_t> starts;  // how often each thread id has been given out

  // Put off until another process starts, since events and questions can trail a process's end.
  void drop_ended() {
    for (const Pid pid : std::exchange(ended, {})) {
      if (const auto view = views.find(pid); view != views.end() && view->second.threads <= 0) views.erase(view);
    }
  }
  void thread_ended(Pid pid) {
    if (const auto view = views.find(pid); view != views.end() && --view->second.threads == 0) ended.push_back(pid);
  }
};

struct ThreadRow {
  trace::ThreadId id{};
  std::string name;
  size_t starts = 0;
};

struct EventWeights {
  uint64_t recorded = 0;
  uint64_t paused = 0;
  uint64_t late = 0;  // the part of `paused` from after stop()
};

std::string thread_name_from_proc(Pid pid, Tid tid) {
  std::string name = try_read_file(fmt::format("/proc/{}/task/{}/comm", pid, tid)).value_or("");
  if (name.ends_with('\n')) name.pop_back();
  return name;
}

void reread(ProcessView& view, Tid tid) {
  if (view.space.read(tid)) view.frames.clear();
  view.data_is_stale = false;
}

// perf spells two kinds of path in its own way.
process::MapEntry as_in_proc(process::MapEntry mapping) {
  constexpr std::string_view deleted_mark = " (deleted)";
  mapping.deleted = mapping.path.ends_with(deleted_mark);
  if (mapping.deleted) mapping.path.resize(mapping.path.size() - deleted_mark.size());
  if (mapping.path == "//anon") mapping.path.clear();
  return mapping;
}

void find_data_mapping(ProcessView& view, Tid tid, Address address) {
  if (view.data_is_stale || view.space.region_at(address) == nullptr) reread(view, tid);
}

trace::EventTotal total_of(const Count& count, const EventWeights& weights, bool every_event_is_recorded) {
  trace::EventTotal total{count.engine, count.quality, count.value - std::min(count.value, weights.paused), count.lost,
                          count.note};
  if (every_event_is_recorded && total.quality == Quality::exact && weights.recorded != total.total) {
    total.quality = Quality::incomplete;
    total.lost = total.total - std::min(total.total, weights.recorded);
    total.note =
        fmt::format("{} were counted, and {} recorded", group_digits(total.total), group_digits(weights.recorded));
  }
  return total;
}

}  // namespace

struct Recorder::State {
  State(trace::Writer& destination, const RecorderOptions& chosen)
      : writer(destination),
        options(chosen),
        namer(destination, chosen.live || chosen.same_kernel),
        weights(destination.header().events.size()) {}

  ProcessView& fresh_view(ProcessTable& table, Pid pid) {
    ProcessView& view = table.views.insert_or_assign(pid, ProcessView(modules)).first->second;
    if (options.live || options.same_kernel) view.jit = std::make_shared<symbols::JitMap>(pid);
    return view;
  }

  ProcessView& view_of(ProcessTable& table, Pid pid, Tid tid) {
    if (const auto known = table.views.find(pid); known != table.views.end()) return known->second;
    ProcessView& view = fresh_view(table, pid);
    if (options.live) view.space.read(tid);
    if (&table == &captured) {
      const size_t running = options.live ? list_directory(fmt::format("/proc/{}/task", pid)).size() : 0;
      // With the number of threads unknown, the process is kept to the end.
      view.threads = running != 0 ? static_cast<int>(running) : INT32_MAX / 2;
    }
    return view;
  }

  ProcessView& view_of(Thread& thread) { return view_of(stopped, thread.task().pid(), thread.task().tid()); }

  void start_thread(ProcessTable& table, Pid parent, Tid parent_tid, Pid pid, Tid tid) {
    if (pid != parent) {
      ModuleMap inherited = view_of(table, parent, parent_tid).space;
      table.drop_ended();
      fresh_view(table, pid).space = std::move(inherited);
    }
    ++view_of(table, pid, tid).threads;
    // Both sources may announce one thread. It is another only when the same source announces the id again.
    ThreadRow& row = threads[{pid, tid}];
    if (const size_t starts = ++table.starts[{pid, tid}]; starts > row.starts) {
      if (row.starts != 0) row = {};
      row.starts = starts;
    }
  }

  void name_thread(Pid pid, Tid tid, std::string_view name) {
    ThreadRow& row = threads[{pid, tid}];
    if (name.empty() || name == row.name) return;
    row.name = name;
    if (row.id != trace::ThreadId::unknown) writer.rename_thread(row.id, name);
  }

  trace::ThreadId thread_id(Pid pid, Tid tid, Thread* stopped_thread = nullptr) {
    ThreadRow& row = threads[{pid, tid}];
    if (row.id != trace::ThreadId::unknown) return row.id;
    if (row.name.empty() && options.live) row.name = thread_name_from_proc(pid, tid);
    if (options.replayed != nullptr && stopped_thread != nullptr) {
      std::tie(pid, tid) = options.replayed->recorded_ids(*stopped_thread);
    }
    return row.id = writer.add_thread({pid, tid, row.name});
  }

  // Appends the unwound frames to `frames`. True if the stack is truncated.
  bool unwind(ProcessView& view, const symbols::DwarfRegisters& registers, symbols::UnwindSource& source) {
    const auto end = symbols::unwind(registers, source, unwound, options.depth_limit, options.architecture);
    for (const symbols::StackFrame& frame : unwound) frames.push_back(namer.frame(view, frame.site()));
    return end != symbols::StackEnd::complete;
  }

  bool unwind(ProcessView& view, Thread& thread) {
    const process::Registers registers = thread.registers();
    if (view.space.region_at(registers.pc()) == nullptr) reread(view, thread.task().tid());
    LiveStack source(view.space, thread.task().memory());
    frames.clear();
    return unwind(view, dwarf_registers(registers), source);
  }

  // Fills `frames`. True if the stack is truncated.
  bool unwind(ProcessView& view, const CapturedSample& sample) {
    const auto site = [](std::span<const uint64_t> chain, size_t i) { return Address{chain[i] - (i == 0 ? 0 : 1)}; };
    frames.clear();
    for (size_t i = 0; i < sample.kernel_chain.size(); ++i) {
      frames.push_back(namer.kernel_frame(site(sample.kernel_chain, i)));
    }
    if (sample.registers != nullptr) {
      const size_t stack_pointer = options.architecture == symbols::Architecture::x86_64 ? 7 : 31;
      CopiedStack source(view.space, {(*sample.registers)[stack_pointer]}, sample.stack);
      return unwind(view, *sample.registers, source);
    }
    const size_t depth = std::min(sample.user_chain.size(), options.depth_limit);
    for (size_t i = 0; i < depth; ++i) frames.push_back(namer.frame(view, site(sample.user_chain, i)));
    if (sample.user_chain_complete || depth == 0)
      return !sample.user_chain_complete || depth < sample.user_chain.size();
    const Address last = site(sample.user_chain, depth - 1);
    const auto [module, bias] = view.space.code_at(last).value_or(symbols::LoadedModule{});
    return module == nullptr || !module->is_outermost(last.value - bias);
  }

  bool is_left_out(uint64_t time) const { return time >= stop_time || pauses.covers(time); }

  bool skipped(const trace::Sample& sample) {
    if (!is_left_out(sample.time)) return false;
    const bool late = sample.time >= stop_time;
    const auto leave_out = [&](size_t event, uint64_t weight) {
      weights.at(event).paused += weight;
      if (late) weights[event].late += weight;
    };
    leave_out(sample.event, sample.weight);
    for (const trace::CounterValue& counter : sample.counters) leave_out(counter.event, counter.value);
    return true;
  }

  // Completes a sample, whose stack is in `frames`.
  void complete(trace::Sample& sample, const ProcessView& view, bool truncated) {
    sample.stack = writer.intern_stack(frames, truncated);
    if (sample.data_address) sample.data = namer.data(view, {*sample.data_address});
  }

  void write(std::span<const trace::Sample> batch) {
    writer.add(batch);
    for (const trace::Sample& sample : batch) weights.at(sample.event).recorded += sample.weight;
  }

  std::mutex mutex;
  trace::Writer& writer;
  RecorderOptions options;
  ModuleCache modules;
  Namer namer;
  ProcessTable stopped;
  ProcessTable captured;
  std::map<std::pair<Pid, Tid>, ThreadRow> threads;
  Pauses pauses;
  uint64_t stop_time = UINT64_MAX;
  std::vector<EventWeights> weights;
  // Reused from one stack to the next.
  std::vector<symbols::StackFrame> unwound;
  std::vector<trace::FrameId> frames;
};

Recorder::Recorder(trace::Writer& writer, const RecorderOptions& options)
    : state_(std::make_unique<State>(writer, options)) {}

Recorder::~Recorder() = default;

trace::Writer& Recorder::writer() { return state_->writer; }

void Recorder::record(Thread& thread, const Occurrence& occurrence) {
  const trace::Sample sample = describe(thread, occurrence);
  record({&sample, 1});
}

void Recorder::record(std::span<const trace::Sample> samples) {
  const std::scoped_lock lock(state_->mutex);
  size_t first = 0;
  for (size_t i = 0; i < samples.size(); ++i) {
    if (!state_->skipped(samples[i])) continue;
    state_->write(samples.subspan(first, i - first));
    first = i + 1;
  }
  state_->write(samples.subspan(first));
}

trace::Sample Recorder::describe(Thread& thread, const Occurrence& occurrence) {
  const std::scoped_lock lock(state_->mutex);
  trace::Sample sample{
      .event = static_cast<uint16_t>(occurrence.event), .time = monotonic_now(), .weight = occurrence.weight};
  if (state_->is_left_out(sample.time)) return sample;
  sample.tick = tick(thread);
  const process::Task& task = thread.task();
  ProcessView& view = state_->view_of(thread);
  if (const auto address = occurrence.data_address) {
    sample.data_address = address->value;
    find_data_mapping(view, task.tid(), *address);
  }
  sample.thread = state_->thread_id(task.pid(), task.tid(), &thread);
  state_->frames.assign(1, trace::FrameId::none);
  // The registers belong to the pc, so that is where unwinding starts, whichever instruction takes the blame.
  const bool truncated = occurrence.instruction_only || state_->unwind(view, thread);
  if (occurrence.instruction) state_->frames.front() = state_->namer.frame(view, *occurrence.instruction);
  if (state_->frames.front() == trace::FrameId::none) state_->frames.clear();
  state_->complete(sample, view, truncated);
  return sample;
}

size_t Recorder::depth_limit() const { return state_->options.depth_limit; }

trace::DataId Recorder::data_at(Thread& thread, Address address) {
  const std::scoped_lock lock(state_->mutex);
  ProcessView& view = state_->view_of(thread);
  find_data_mapping(view, thread.task().tid(), address);
  return state_->namer.data(view, address);
}

std::optional<uint64_t> Recorder::tick(Thread& thread) const {
  ReplayedRun* replayed = state_->options.replayed;
  return replayed != nullptr ? std::optional(replayed->tick(thread)) : std::nullopt;
}

void Recorder::forget_data_mappings(Pid pid) {
  const std::scoped_lock lock(state_->mutex);
  const auto view = state_->stopped.views.find(pid);
  if (view != state_->stopped.views.end()) view->second.data_is_stale = true;
}

trace::ThreadId Recorder::thread_id(Thread& thread) {
  const std::scoped_lock lock(state_->mutex);
  return state_->thread_id(thread.task().pid(), thread.task().tid(), &thread);
}

trace::FrameId Recorder::frame_at(Pid pid, Address address) {
  const std::scoped_lock lock(state_->mutex);
  return state_->namer.frame_once(state_->view_of(state_->stopped, pid, main_thread(pid)), address);
}

bool Recorder::is_entrance(trace::FrameId frame) const {
  const std::scoped_lock lock(state_->mutex);
  return state_->namer.is_entrance(frame);
}

std::optional<Address> Recorder::function_start(Pid pid, Address address) {
  const std::scoped_lock lock(state_->mutex);
  const ProcessView& view = state_->view_of(state_->stopped, pid, main_thread(pid));
  const auto [module, bias] = view.space.code_at(address).value_or(symbols::LoadedModule{});
  if (module == nullptr) {
    const symbols::RuntimeSymbol* compiled = view.compiled_at(address);
    return compiled != nullptr ? std::optional(compiled->range.begin) : std::nullopt;
  }
  const symbols::Symbol* function = module->function_at(address.value - bias);
  return function != nullptr ? std::optional(Address{function->address + bias}) : std::nullopt;
}

std::optional<AddressRange> Recorder::compiled_function(Pid pid, Address address) {
  const std::scoped_lock lock(state_->mutex);
  const symbols::RuntimeSymbol* symbol = state_->view_of(state_->stopped, pid, main_thread(pid)).compiled_at(address);
  return symbol != nullptr ? std::optional(symbol->range) : std::nullopt;
}

trace::FrameId Recorder::named_since(Pid pid, trace::FrameId frame) {
  const std::scoped_lock lock(state_->mutex);
  return state_->namer.named_since(state_->view_of(state_->stopped, pid, main_thread(pid)), frame);
}

bool Recorder::is_own_code(Pid pid, Address address, const ProjectSources& project) {
  const std::scoped_lock lock(state_->mutex);
  const ProcessView& view = state_->view_of(state_->stopped, pid, main_thread(pid));
  const symbols::LoadedModule loaded = view.space.code_at(address).value_or(symbols::LoadedModule{});
  if (loaded.module == nullptr) {
    const symbols::RuntimeSymbol* symbol = view.compiled_at(address);
    const symbols::RuntimeLine* line = symbol != nullptr ? symbol->line_at(address) : nullptr;
    return symbol != nullptr && project.owns(symbol->module, symbol->name, line != nullptr ? *line->file : "");
  }
  const std::string& path = loaded.module->path();
  return project.may_own(path) &&
         std::ranges::any_of(loaded.module->frames_at(address.value - loaded.bias), [&](const symbols::Frame& frame) {
           return project.owns(path, frame.function, frame.file);
         });
}

trace::StackId Recorder::stack_of(Thread& thread) {
  const std::scoped_lock lock(state_->mutex);
  const bool truncated = state_->unwind(state_->view_of(thread), thread);
  return state_->writer.intern_stack(state_->frames, truncated);
}

void Recorder::record(const CapturedSample& sample) {
  const std::scoped_lock lock(state_->mutex);
  trace::Sample row = sample.columns;
  if (state_->skipped(row)) return;
  ProcessView& view = state_->view_of(state_->captured, sample.pid, sample.tid);
  if (view.space.advance_to(row.time)) view.frames.clear();
  row.thread = state_->thread_id(sample.pid, sample.tid);
  state_->complete(row, view, state_->unwind(view, sample));
  state_->write({&row, 1});
}

void Recorder::expect_mapping(Pid pid, const process::MapEntry& mapping, uint64_t time) {
  if (mapping.executable) state_->modules.find(as_in_proc(mapping), {.owner = main_thread(pid), .time = time});
}

void Recorder::note_mapping(Pid pid, const process::MapEntry& mapping, std::optional<uint64_t> time,
                            std::string_view build_id) {
  const std::scoped_lock lock(state_->mutex);
  ProcessView& view = state_->view_of(state_->captured, pid, main_thread(pid));
  const MappingOrigin origin =
      state_->options.live ? MappingOrigin{main_thread(pid), build_id, time} : MappingOrigin{.build_id = build_id};
  if (view.space.map(as_in_proc(mapping), origin)) view.frames.clear();
}

void Recorder::note_fork(Pid parent_pid, Tid parent_tid, Pid pid, Tid tid) {
  const std::scoped_lock lock(state_->mutex);
  state_->start_thread(state_->captured, parent_pid, parent_tid, pid, tid);
  const std::string& inherited_name = state_->threads[{parent_pid, parent_tid}].name;
  if (state_->threads[{pid, tid}].name.empty()) state_->name_thread(pid, tid, inherited_name);
}

void Recorder::note_exec(Pid pid) {
  const std::scoped_lock lock(state_->mutex);
  state_->fresh_view(state_->captured, pid).threads = 1;
}

void Recorder::note_name(Pid pid, Tid tid, std::string_view name) {
  const std::scoped_lock lock(state_->mutex);
  state_->name_thread(pid, tid, name);
}

void Recorder::note_exit(Pid pid, Tid /*tid*/) {
  const std::scoped_lock lock(state_->mutex);
  state_->captured.thread_ended(pid);
}

void Recorder::pause() {
  const std::scoped_lock lock(state_->mutex);
  state_->pauses.set_paused(true, monotonic_now());
}

void Recorder::resume() {
  const std::scoped_lock lock(state_->mutex);
  state_->pauses.set_paused(false, monotonic_now());
}

void Recorder::stop() {
  const std::scoped_lock lock(state_->mutex);
  state_->stop_time = monotonic_now();
}

bool Recorder::paused() const {
  const std::scoped_lock lock(state_->mutex);
  return state_->pauses.paused();
}

trace::Summary Recorder::finish(const Measurement& measurement) {
  const std::scoped_lock lock(state_->mutex);
  const trace::Header& header = state_->writer.header();
  trace::Summary summary{.exit_status = measurement.exit_status,
                         .wall_time = measurement.wall_time,
                         .conditions = measurement.conditions,
                         .notes = measurement.notes,
                         .statistics = measurement.statistics};
  for (size_t i = 0; i < measurement.counts.size(); ++i) {
    const bool every = header.content == trace::Content::samples && header.events.at(i).period == 1;
    summary.totals.push_back(total_of(measurement.counts[i], state_->weights.at(i), every));
    const uint64_t paused = state_->weights[i].paused - state_->weights[i].late;
    if (paused == 0) continue;
    const bool is_time = header.events[i].unit == trace::Unit::nanoseconds;
    summary.notes.push_back(fmt::format("{}: {}{} more came while recording was paused, and are left out",
                                        header.events[i].name, group_digits(paused), is_time ? " ns" : ""));
  }
  for (const RegionCounts& region : measurement.regions) {
    summary.regions.push_back({region.name, region.entries, region.values, region.scopes, region.has_lines});
  }
  for (std::string& note : state_->namer.notes()) summary.notes.push_back(std::move(note));
  // A recording of the whole system meets the files of other users, and the frames of each such file say why they have
  // no names.
  constexpr size_t most_files_noted = 3;
  const std::set<std::string> unreadable = state_->modules.unreadable();
  std::copy_n(unreadable.begin(), std::min(unreadable.size(), most_files_noted), std::back_inserter(summary.notes));
  state_->writer.finish(summary);
  return summary;
}

uint64_t Recorder::samples() const { return state_->writer.sample_counts().all; }

uint64_t Recorder::truncated_samples() const { return state_->writer.sample_counts().truncated; }

void Recorder::launched(Pid /*pid*/) {
  const std::scoped_lock lock(state_->mutex);
  const std::vector<std::string>& command = state_->writer.header().command;
  if (command.empty()) return;
  std::string program;
  try {
    program = process::find_program(command.front());
  } catch (const Error&) {
    return;  // the header's command need not be the one that was launched
  }
  state_->modules.preload(program);
}

void Recorder::attached(std::optional<Pid> pid) {
  const std::scoped_lock lock(state_->mutex);
  if (pid) state_->view_of(state_->captured, *pid, main_thread(*pid));
}

void Recorder::thread_started(Thread& thread, Thread* parent) {
  const std::scoped_lock lock(state_->mutex);
  process::Task& task = thread.task();
  const process::Task& origin = parent != nullptr ? parent->task() : task;
  state_->start_thread(state_->stopped, origin.pid(), origin.tid(), task.pid(), task.tid());
  state_->name_thread(task.pid(), task.tid(), task.name());
}

void Recorder::program_loaded(Thread& thread) {
  const std::scoped_lock lock(state_->mutex);
  process::Task& task = thread.task();
  ProcessView& view = state_->view_of(thread);
  view.space = ModuleMap(state_->modules);
  reread(view, task.tid());
  state_->name_thread(task.pid(), task.tid(), task.name());
}

void Recorder::code_changed(Thread& thread) {
  const std::scoped_lock lock(state_->mutex);
  ProcessView& view = state_->view_of(thread);
  if (view.space.update(thread).code_changed) view.frames.clear();
}

void Recorder::thread_ending(Thread& thread) {
  const std::scoped_lock lock(state_->mutex);
  process::Task& task = thread.task();
  state_->name_thread(task.pid(), task.tid(), task.name());
  state_->stopped.thread_ended(task.pid());
}

}  // namespace tally::pmu
