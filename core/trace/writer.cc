#include "core/trace/writer.h"

#include <algorithm>
#include <cassert>
#include <chrono>
#include <condition_variable>
#include <csignal>
#include <deque>
#include <mutex>
#include <thread>
#include <unordered_map>

#include "core/clock.h"
#include "core/error.h"
#include "core/integer_map.h"
#include "core/trace/encode.h"
#include "core/tree_index.h"
#include "core/version.h"

namespace tally::trace {
namespace {

// Large enough to compress well, and small enough to stay in the cache and to hold up the recorder for only a
// millisecond or two.
constexpr size_t batch_rows = 16384;
constexpr size_t batch_rows_with_values = batch_rows / 4;
constexpr size_t batch_values = 4 * batch_rows;
constexpr size_t table_batch_bytes = size_t{1} << 20;
constexpr std::chrono::milliseconds flush_interval{500};
constexpr uint64_t kernel_half = uint64_t{1} << 63;  // of the address space

// Rows that wait to be written, with copies of the values that they point to.
template <typename Row, typename Value = uint64_t>
struct Batch {
  std::vector<Row> rows;
  std::vector<Value> values;
  std::vector<Values> event_values;  // of samples

  bool is_full() const {
    return rows.size() >= batch_rows || event_values.size() >= batch_rows_with_values ||
           values.size() + event_limit > batch_values;
  }

  std::span<const Value> keep(std::span<const Value> given) {
    assert(given.size() <= event_limit);
    if (given.empty()) return {};
    values.reserve(batch_values);  // so that they never move
    values.insert(values.end(), given.begin(), given.end());
    return std::span(values).last(given.size());
  }

  const Values* keep(const Values* given) {
    if (given == nullptr) return nullptr;
    event_values.reserve(batch_rows_with_values);
    return &event_values.emplace_back(*given);
  }
};

Header completed(Header header) {
  if (header.events.size() > event_limit) {
    throw Error(fmt::format("a trace cannot hold {} events", header.events.size()),
                fmt::format("record at most {} at once", event_limit));
  }
  if (header.tool_version.empty()) header.tool_version = version();
  if (header.start_time == 0) header.start_time = monotonic_now();
  if (header.start_date == 0) {
    header.start_date = std::chrono::nanoseconds(std::chrono::system_clock::now().time_since_epoch()).count();
  }
  return header;
}

// The signals that the recorder waits for must never be taken by this thread.
template <typename Body>
std::thread thread_without_signals(Body body) {
  sigset_t all;
  sigset_t before;
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_SETMASK, &all, &before);
  std::thread thread;
  try {
    thread = std::thread(std::move(body));
  } catch (const std::system_error&) {
    // At the limit of processes. Rows are then written only as batches fill.
    thread = {};
  }
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  return thread;
}

}  // namespace

class Writer::State {
 public:
  State(const std::string& path, Header given) : header(completed(std::move(given))), file(path) {
    update.first_stack = StackId{stack_count};
    try {
      encode(file, header);
    } catch (const Error&) {
      file.discard();
      throw;
    }
    flusher_ = thread_without_signals([this] { flush_periodically(); });
  }

  // Every operation holds this. Once a write has failed, nothing may follow the torn frame.
  std::unique_lock<std::mutex> lock() {
    std::unique_lock guard(mutex);
    if (failure_) std::rethrow_exception(failure_);
    return guard;
  }

  // Returns whether it was still running.
  bool stop_flusher() {
    {
      const std::scoped_lock guard(mutex);
      if (std::exchange(stopped_, true)) return false;
    }
    wake_.notify_one();
    if (flusher_.joinable()) flusher_.join();
    return true;
  }

  StringId intern(std::string_view text) {
    text = text.substr(0, string_limit);
    if (text.empty()) return StringId::empty;
    if (const auto found = string_ids_.find(text); found != string_ids_.end()) return found->second;
    const std::string& kept = strings_.emplace_back(text);
    update.strings.emplace_back(kept);
    update_bytes_ += kept.size();
    return string_ids_[kept] = StringId{static_cast<uint32_t>(strings_.size())};
  }

  StackId intern(StackId parent, FrameId frame) {
    assert(row(parent) < stack_count && row(frame) < frame_count);
    const uint32_t id = stack_ids_.child(row(parent), row(frame));
    if (id != stack_count) return StackId{id};
    ++stack_count;
    is_truncated.push_back(is_truncated[row(parent)]);
    update.stacks.push_back({frame, parent});
    tables_grew(sizeof(Stack));
    return StackId{id};
  }

  void define(ModuleId id) {
    const Module& module = modules[row(id)];
    update.modules.emplace_back(id, module);
    tables_grew(sizeof module + module.path.size() + module.symbol_hint.size());
  }

  void define(ThreadId id) {
    update.threads.emplace_back(id, threads[row(id)]);
    tables_grew(sizeof(Thread) + threads[row(id)].name.size());
  }

  void tables_grew(size_t bytes) {
    update_bytes_ += bytes;
    if (update_bytes_ >= table_batch_bytes) flush_tables();
  }

  template <typename Row, typename Value>
  void append(Batch<Row, Value>& batch, const Row& added) {
    assert(row(added.thread) < threads.size());
    batch.rows.push_back(added);
    if (batch.is_full()) flush(batch);
  }

  void flush_all() {
    flush_tables();
    flush(samples);
    flush(path_costs);
    flush(instruction_costs);
    flush(call_edges);
  }

  template <typename Write>
  void guarded(const Write& write) {
    try {
      write();
    } catch (const Error&) {
      failure_ = std::current_exception();
      throw;
    }
  }

  std::mutex mutex;
  const Header header;
  ContainerWriter file;
  TableUpdate update;
  bool may_be_shared = false;
  bool holds_secrets = false;

  std::vector<Module> modules{1};
  std::map<Module, ModuleId> module_ids;
  std::vector<Thread> threads{1};
  std::map<DataObject, DataId> data_ids;
  std::map<Signature, SignatureId> signature_ids;
  std::vector<IntegerMap> frame_ids{1};  // by module, then address
  uint32_t frame_count = 1;
  uint32_t stack_count = 2;
  std::vector<bool> is_truncated = {false, true};  // by stack
  SampleCounts sample_counts;

  Batch<Sample, CounterValue> samples;
  Batch<PathCost> path_costs;
  Batch<InstructionCost> instruction_costs;
  Batch<CallEdge> call_edges;

 private:
  void flush_tables() {
    if (update_bytes_ == 0) return;
    guarded([&] { encode(file, update); });
    update = {};
    update.first_stack = StackId{stack_count};
    update_bytes_ = 0;
  }

  template <typename Row, typename Value>
  void flush(Batch<Row, Value>& batch) {
    if (batch.rows.empty()) return;
    flush_tables();
    guarded([&] { encode(file, std::span<const Row>(batch.rows)); });
    batch.rows.clear();
    batch.values.clear();
    batch.event_values.clear();
  }

  // A program may record one event and then sleep, so the flush cannot wait for the recorder's next call.
  void flush_periodically() {
    std::unique_lock guard(mutex);
    try {
      while (!wake_.wait_for(guard, flush_interval, [&] { return stopped_; }) && !failure_) flush_all();
    } catch (...) {
      failure_ = std::current_exception();
    }
  }

  std::deque<std::string> strings_;
  std::unordered_map<std::string_view, StringId> string_ids_;
  TreeIndex stack_ids_{stack_count};
  size_t update_bytes_ = 0;

  std::exception_ptr failure_;
  std::condition_variable wake_;
  bool stopped_ = false;
  std::thread flusher_;
};

Writer::Writer(const std::string& path, Header header) : state_(std::make_unique<State>(path, std::move(header))) {}

Writer::~Writer() {
  try {
    if (state_->stop_flusher()) flush();
  } catch (const std::exception&) {
    // Another error is on its way to the user, and the file reads as incomplete.
    return;
  }
}

const std::string& Writer::path() const { return state_->file.path(); }
const Header& Writer::header() const { return state_->header; }

uint64_t Writer::bytes_written() const {
  const std::scoped_lock guard(state_->mutex);
  return state_->file.bytes_written();
}

Writer::SampleCounts Writer::sample_counts() const {
  const std::scoped_lock guard(state_->mutex);
  return state_->sample_counts;
}

ModuleId Writer::intern_module(const Module& module) {
  const auto guard = state_->lock();
  const ModuleId next{static_cast<uint32_t>(state_->modules.size())};
  const auto [entry, is_new] = state_->module_ids.try_emplace(module, next);
  if (is_new) {
    state_->modules.push_back(module);
    state_->frame_ids.emplace_back();
    state_->define(next);
  }
  return entry->second;
}

DataId Writer::intern_data(const DataObject& object) {
  const auto guard = state_->lock();
  const DataId next{static_cast<uint32_t>(state_->data_ids.size() + 1)};
  const auto [entry, is_new] = state_->data_ids.try_emplace(object, next);
  if (is_new) {
    state_->update.data.push_back(object);
    state_->tables_grew(sizeof object + object.symbol.size() + object.mapping.size());
  }
  return entry->second;
}

SignatureId Writer::intern_signature(const Signature& signature) {
  const auto guard = state_->lock();
  const SignatureId next{static_cast<uint32_t>(state_->signature_ids.size() + 1)};
  const auto [entry, is_new] = state_->signature_ids.try_emplace(signature, next);
  state_->holds_secrets = true;
  if (is_new) {
    state_->update.signatures.push_back(signature);
    state_->tables_grew(sizeof signature + signature.fields.size() * sizeof(Field));
  }
  return entry->second;
}

StringId Writer::intern_string(std::string_view text) {
  const auto guard = state_->lock();
  const StringId id = state_->intern(text);
  state_->tables_grew(0);
  return id;
}

StackId Writer::intern_stack(StackId parent, FrameId frame) {
  const auto guard = state_->lock();
  return state_->intern(parent, frame);
}

StackId Writer::intern_stack(std::span<const FrameId> innermost_first, bool truncated) {
  const auto guard = state_->lock();
  StackId stack = truncated ? StackId::truncated : StackId::root;
  for (size_t i = innermost_first.size(); i-- > 0;) stack = state_->intern(stack, innermost_first[i]);
  return stack;
}

ThreadId Writer::add_thread(const Thread& thread) {
  const auto guard = state_->lock();
  const ThreadId id{static_cast<uint32_t>(state_->threads.size())};
  state_->threads.push_back(thread);
  state_->define(id);
  return id;
}

void Writer::rename_thread(ThreadId thread, std::string_view name) {
  const auto guard = state_->lock();
  std::string& current = state_->threads.at(row(thread)).name;
  if (thread == ThreadId::unknown || current == name) return;
  current = name;
  state_->define(thread);
}

void Writer::set_symbol_hint(ModuleId module, std::string_view hint) {
  const auto guard = state_->lock();
  std::string& current = state_->modules.at(row(module)).symbol_hint;
  if (module == ModuleId::unknown || current == hint) return;
  current = hint;
  state_->define(module);
}

FrameId Writer::add_frame(const Frame& frame, std::span<const SourceLocation> locations) {
  const auto guard = state_->lock();
  locations = locations.last(std::min(locations.size(), inline_limit));
  const uint32_t id = state_->frame_count++;
  state_->frame_ids.at(row(frame.module))[frame.address] = id;
  TableUpdate& update = state_->update;
  update.frames.push_back(frame);
  state_->holds_secrets |= frame.marks.kernel;
  update.location_counts.push_back(static_cast<uint16_t>(locations.size()));
  for (const SourceLocation& location : locations) {
    update.locations.push_back({state_->intern(location.function), state_->intern(location.file), location.line});
  }
  state_->tables_grew(sizeof frame + locations.size() * sizeof(Location));
  return FrameId{id};
}

FrameId Writer::find_frame(ModuleId module, uint64_t address) const {
  const std::scoped_lock guard(state_->mutex);
  return FrameId{state_->frame_ids.at(row(module)).find(address)};
}

void Writer::add(std::span<const Sample> samples) {
  const auto guard = state_->lock();
  for (const Sample& sample : samples) {
    assert(sample.event < header().events.size() && row(sample.stack) < state_->stack_count);
    state_->holds_secrets |= sample.data_address >= kernel_half || sample.values != nullptr;
    Sample copy = sample;
    copy.counters = state_->samples.keep(sample.counters);
    copy.values = state_->samples.keep(sample.values);
    state_->append(state_->samples, copy);
    ++state_->sample_counts.all;
    if (state_->is_truncated[row(sample.stack)]) ++state_->sample_counts.truncated;
  }
}

void Writer::add(const PathCost& cost) {
  const auto guard = state_->lock();
  assert(cost.costs.size() == header().events.size() && row(cost.stack) < state_->stack_count);
  state_->append(state_->path_costs,
                 {cost.thread, cost.stack, cost.calls, state_->path_costs.keep(cost.costs), cost.scope});
}

void Writer::add(const InstructionCost& cost) {
  const auto guard = state_->lock();
  assert(cost.costs.size() == header().events.size() && row(cost.frame) < state_->frame_count);
  InstructionCost copy = cost;
  copy.costs = state_->instruction_costs.keep(cost.costs);
  state_->append(state_->instruction_costs, copy);
}

void Writer::add(const CallEdge& edge) {
  const auto guard = state_->lock();
  assert(row(edge.site) < state_->frame_count && row(edge.callee) < state_->frame_count);
  state_->append(state_->call_edges, edge);
}

void Writer::add_message(MessageKind kind, Bytes message) {
  const auto guard = state_->lock();
  assert(kind >= first_foreign_kind);
  state_->holds_secrets = true;
  state_->guarded([&] { state_->file.write(kind, message); });
}

void Writer::allow_sharing() {
  const auto guard = state_->lock();
  state_->may_be_shared = true;
}

void Writer::flush() {
  const auto guard = state_->lock();
  state_->flush_all();
}

void Writer::finish(const Summary& summary) {
  assert(summary.totals.size() == header().events.size());
  state_->stop_flusher();
  const auto guard = state_->lock();
  state_->flush_all();
  encode(state_->file, summary);
  if (state_->may_be_shared && !state_->holds_secrets) state_->file.share();
  state_->file.close();
}

void Writer::discard() {
  state_->stop_flusher();
  state_->file.discard();
}

}  // namespace tally::trace
