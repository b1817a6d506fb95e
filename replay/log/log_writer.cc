#include "replay/log/log_writer.h"

#include <capnp/message.h>
#include <capnp/serialize.h>

#include <csignal>

#include "replay/log/recording.capnp.h"
#include "replay/log/wire.h"
#include "replay/x86_64/registers.h"

namespace tally::replay {
namespace {

constexpr uint64_t batch_size = 1 << 20;
// Beyond this, the bytes of an event go into chunks, so that no message passes the container's limit.
constexpr uint64_t most_inline_bytes = 16 << 20;
constexpr uint64_t most_queued_bytes = 64 << 20;
// Small batches compress badly, so an event waits for others. Output waits less, since whoever sees it expects to find
// it in the recording.
constexpr std::chrono::milliseconds longest_wait{100};
constexpr std::chrono::milliseconds time_between_outputs{10};

capnp::Data::Reader data_of(std::string_view bytes) { return {as_bytes(bytes).data(), bytes.size()}; }

capnp::Data::Reader data_of(const process::Registers& registers) {
  return data_of(as_text(encode_registers(registers)));
}

void fill_list(capnp::List<capnp::Data>::Builder list, const std::vector<std::string>& strings) {
  for (unsigned i = 0; i < list.size(); ++i) list.set(i, data_of(strings[i]));
}

unsigned length_of(const auto& list) { return static_cast<unsigned>(list.size()); }

template <typename Root, typename Fill>
std::string serialise(const Fill& fill) {
  capnp::MallocMessageBuilder message;
  fill(message.initRoot<Root>());
  std::string bytes(capnp::computeSerializedSizeInWords(message) * sizeof(capnp::word), '\0');
  kj::ArrayOutputStream stream({reinterpret_cast<uint8_t*>(bytes.data()), bytes.size()});
  capnp::writeMessage(stream, message);
  return bytes;
}

void encode_regions(const std::vector<Region>& regions, capnp::List<schema::Region>::Builder list) {
  for (unsigned i = 0; i < list.size(); ++i) {
    list[i].setBegin(regions[i].range.begin.value);
    list[i].setEnd(regions[i].range.end.value);
    list[i].setProtection(static_cast<uint8_t>(regions[i].protection));
    list[i].setFile(trace::row(regions[i].file));
    list[i].setOffset(regions[i].offset);
    list[i].setStack(regions[i].stack);
    list[i].setUnmapped(regions[i].unmapped);
  }
}

void encode_event(const RecordedEvent& event, schema::Event::Builder out, const auto& set_blob) {
  out.setKind(static_cast<uint8_t>(event.kind));
  out.setThread(event.thread);
  out.setTicks(event.ticks);
  out.setInstructions(event.instructions);
  if (event.before) out.setBefore(data_of(*event.before));
  if (event.after) out.setAfter(data_of(*event.after));
  out.setResult(event.result);
  out.setFile(trace::row(event.file));
  out.setStream(static_cast<uint8_t>(event.stream));
  out.setOutputChecksum(event.output_checksum);
  out.setDenied(event.denied);
  out.setPid(raw(event.pid));
  out.setTid(raw(event.tid));
  out.setSharesMemory(event.shares_memory);
  if (!event.detail.empty()) out.setDetail(data_of(event.detail));
  if (!event.calls.empty()) out.setCalls(data_of(event.calls.bytes()));
  out.setCallCount(length_of(event.calls));
  if (!event.regions.empty()) encode_regions(event.regions, out.initRegions(length_of(event.regions)));

  auto writes = out.initWrites(length_of(event.writes) + length_of(event.foreign_writes));
  unsigned written = 0;
  const auto add_write = [&](Tid tid, const MemoryWrite& write) {
    schema::MemoryWrite::Builder row = writes[written++];
    row.setTid(raw(tid));
    row.setAddress(write.address.value);
    set_blob(row.initContent(), write.bytes);
  };
  for (const MemoryWrite& write : event.writes) add_write(Tid{}, write);
  for (const ForeignWrite& foreign : event.foreign_writes) add_write(foreign.tid, foreign.write);
  if (event.updates.empty()) return;
  auto updates = out.initUpdates(length_of(event.updates));
  for (unsigned i = 0; i < updates.size(); ++i) {
    updates[i].setFile(trace::row(event.updates[i].file));
    updates[i].setSize(event.updates[i].size);
    updates[i].setOffset(event.updates[i].offset);
    updates[i].setZeros(event.updates[i].zeros);
    set_blob(updates[i].initContent(), event.updates[i].bytes);
  }
}

std::string encode_events(std::span<const RecordedEvent> events, const auto& set_blob) {
  return serialise<schema::Events>([&](schema::Events::Builder out) {
    auto list = out.initEvents(length_of(events));
    for (unsigned i = 0; i < list.size(); ++i) encode_event(events[i], list[i], set_blob);
  });
}

void set_inline(schema::Blob::Builder blob, const std::string& bytes) { blob.setBytes(data_of(bytes)); }

uint64_t size_in_memory(const RecordedEvent& event) {
  uint64_t size = sizeof event + event.calls.bytes().size();
  for (const MemoryWrite& write : event.writes) size += write.bytes.size();
  for (const ForeignWrite& foreign : event.foreign_writes) size += foreign.write.bytes.size();
  for (const FileUpdate& update : event.updates) size += update.bytes.size();
  return size;
}

}  // namespace

LogWriter::LogWriter(trace::Writer& trace, const RecordingStart& start)
    : trace_(trace), thread_([this] { write_messages(); }) {
  post(wire::start_kind, serialise<schema::Start>([&](schema::Start::Builder out) {
         out.setVersion(recording_version);
         fill_list(out.initCommand(length_of(start.command)), start.command);
         fill_list(out.initFeatures(length_of(start.features)), start.features);
         out.setStackLimit(start.stack_limit);
         out.setSeed(start.seed);
       }));
}

LogWriter::~LogWriter() {
  {
    const std::lock_guard guard(mutex_);
    queue_.clear();
    batch_.clear();
  }
  stop();
}

FileId LogWriter::add_file(const StoredFile& file) {
  post(wire::file_kind, serialise<schema::File>([&](schema::File::Builder out) {
         out.setId(++files_);
         out.setPath(data_of(file.path));
         out.setSize(file.size);
         out.setIdentity(data_of(file.identity));
         out.setShared(file.shared);
       }));
  return FileId{files_};
}

void LogWriter::add_chunk(FileId file, uint64_t offset, std::string_view bytes) {
  if (bytes.find_first_not_of('\0') == std::string_view::npos) return;
  post(wire::chunk_kind, serialise<schema::Chunk>([&](schema::Chunk::Builder out) {
         out.setFile(trace::row(file));
         out.setOffset(offset);
         out.setBytes(data_of(bytes));
       }));
}

FileId LogWriter::spill(std::string_view bytes) {
  const FileId file = add_file({.size = bytes.size()});
  for (uint64_t at = 0; at < bytes.size(); at += wire::chunk_size)
    add_chunk(file, at, bytes.substr(at, wire::chunk_size));
  return file;
}

void LogWriter::add(RecordedEvent event) {
  ++events_;
  const uint64_t size = size_in_memory(event);
  if (size > most_inline_bytes) {
    const auto set_spilled = [&](schema::Blob::Builder blob, const std::string& bytes) {
      blob.setFile(trace::row(spill(bytes)));
    };
    return post(wire::events_kind, encode_events({&event, 1}, set_spilled));
  }
  const auto guard = lock_queue();
  if (batch_.empty()) batch_due_ = Clock::time_point::max();
  if (batch_.empty() || event.stream != 0) {
    const auto due = event.stream != 0 ? last_batch_ + time_between_outputs : Clock::now() + longest_wait;
    if (due < batch_due_) changed_.notify_all();
    batch_due_ = std::min(batch_due_, due);
  }
  batch_.push_back(std::move(event));
  batch_bytes_ += size;
  if (batch_bytes_ >= batch_size) enqueue_batch();
}

void LogWriter::add_progress(const RecordedEvent& killed) {
  post(wire::progress_kind, encode_events({&killed, 1}, set_inline));
}

void LogWriter::finish(const RecordingEnd& end) {
  post(wire::end_kind, serialise<schema::End>([&](schema::End::Builder out) {
         out.setExitStatus(end.exit_status);
         out.setEvents(end.events);
         out.setTicks(end.ticks);
         out.setInstructions(end.instructions);
       }));
  stop();
  if (failure_) std::rethrow_exception(failure_);
}

void LogWriter::post(trace::MessageKind kind, std::string bytes) {
  const auto guard = lock_queue();
  // A file can come before the events that precede it, since none of them needs it.
  if (kind != wire::file_kind && kind != wire::chunk_kind) enqueue_batch();
  const uint64_t size = bytes.size();
  enqueue({kind, std::move(bytes), {}, size});
}

std::unique_lock<std::mutex> LogWriter::lock_queue() {
  std::unique_lock guard(mutex_);
  changed_.wait(guard, [&] { return queued_bytes_ < most_queued_bytes || failure_; });
  if (failure_) std::rethrow_exception(failure_);
  return guard;
}

void LogWriter::enqueue(Message message) {
  queued_bytes_ += message.size;
  queue_.push_back(std::move(message));
  changed_.notify_all();
}

void LogWriter::enqueue_batch() {
  if (batch_.empty()) return;
  enqueue({wire::events_kind, {}, std::exchange(batch_, {}), std::exchange(batch_bytes_, 0)});
  last_batch_ = Clock::now();
}

// Nothing once all has been written, and no more is to come.
std::optional<LogWriter::Message> LogWriter::next_message() {
  std::unique_lock guard(mutex_);
  for (;;) {
    if (!batch_.empty() && Clock::now() >= batch_due_) enqueue_batch();
    if (!queue_.empty()) break;
    if (stopping_) return std::nullopt;
    changed_.wait_until(guard, batch_.empty() ? Clock::now() + std::chrono::hours(1) : batch_due_);
  }
  Message message = std::move(queue_.front());
  queue_.pop_front();
  queued_bytes_ -= message.size;
  changed_.notify_all();
  return message;
}

void LogWriter::write_messages() {
  // Signals are for the thread that waits for the program.
  sigset_t all{};
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_BLOCK, &all, nullptr);

  try {
    while (std::optional<Message> message = next_message()) {
      if (!message->events.empty()) message->bytes = encode_events(message->events, set_inline);
      trace_.add_message(message->kind, as_bytes(message->bytes));
    }
  } catch (...) {
    const std::lock_guard guard(mutex_);
    failure_ = std::current_exception();
    changed_.notify_all();
  }
}

void LogWriter::stop() {
  {
    const std::lock_guard guard(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  if (thread_.joinable()) thread_.join();
}

}  // namespace tally::replay
