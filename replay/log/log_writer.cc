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
// Beyond this, the bytes of a batch go into chunks, so that no message passes the container's limit.
constexpr uint64_t most_inline_bytes = 16 << 20;
constexpr uint64_t most_queued_bytes = 128 << 20;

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
  out.setPid(raw(event.pid));
  out.setTid(raw(event.tid));
  out.setSharesMemory(event.shares_memory);
  if (!event.detail.empty()) out.setDetail(data_of(event.detail));
  if (!event.regions.empty()) encode_regions(event.regions, out.initRegions(length_of(event.regions)));

  auto writes = out.initWrites(length_of(event.writes));
  for (unsigned i = 0; i < writes.size(); ++i) {
    writes[i].setAddress(event.writes[i].address.value);
    set_blob(writes[i].initContent(), event.writes[i].bytes);
  }
  if (event.updates.empty()) return;
  auto updates = out.initUpdates(length_of(event.updates));
  for (unsigned i = 0; i < updates.size(); ++i) {
    updates[i].setFile(trace::row(event.updates[i].file));
    updates[i].setSize(event.updates[i].size);
    updates[i].setOffset(event.updates[i].offset);
    set_blob(updates[i].initContent(), event.updates[i].bytes);
  }
}

}  // namespace

LogWriter::LogWriter(trace::Writer& trace, const RecordingStart& start)
    : trace_(trace), thread_([this] { write_messages(); }) {
  post({wire::start_kind, serialise<schema::Start>([&](schema::Start::Builder out) {
          out.setVersion(recording_version);
          fill_list(out.initCommand(length_of(start.command)), start.command);
          fill_list(out.initFeatures(length_of(start.features)), start.features);
          out.setStackLimit(start.stack_limit);
          out.setSeed(start.seed);
        })});
}

LogWriter::~LogWriter() {
  {
    const std::lock_guard guard(mutex_);
    queue_.clear();
  }
  stop();
}

FileId LogWriter::add_file(const StoredFile& file) {
  post({wire::file_kind, serialise<schema::File>([&](schema::File::Builder out) {
          out.setId(++files_);
          out.setPath(data_of(file.path));
          out.setSize(file.size);
          out.setIdentity(data_of(file.identity));
          out.setShared(file.shared);
        })});
  return FileId{files_};
}

void LogWriter::add_chunk(FileId file, uint64_t offset, std::string_view bytes) {
  if (bytes.find_first_not_of('\0') == std::string_view::npos) return;
  post({wire::chunk_kind, serialise<schema::Chunk>([&](schema::Chunk::Builder out) {
          out.setFile(trace::row(file));
          out.setOffset(offset);
          out.setBytes(data_of(bytes));
        })});
}

FileId LogWriter::spill(std::string_view bytes) {
  const FileId file = add_file({.size = bytes.size()});
  for (uint64_t at = 0; at < bytes.size(); at += wire::chunk_size)
    add_chunk(file, at, bytes.substr(at, wire::chunk_size));
  return file;
}

void LogWriter::add(RecordedEvent event) {
  ++events_;
  batch_bytes_ += sizeof event;
  for (const MemoryWrite& write : event.writes) batch_bytes_ += write.bytes.size();
  for (const FileUpdate& update : event.updates) batch_bytes_ += update.bytes.size();
  batch_.push_back(std::move(event));
  if (batch_bytes_ >= batch_size) flush_events();
}

void LogWriter::flush_events() {
  uint64_t room = most_inline_bytes;
  const auto set_blob = [&](schema::Blob::Builder blob, const std::string& bytes) {
    if (bytes.size() > room) return blob.setFile(trace::row(spill(bytes)));
    room -= bytes.size();
    blob.setBytes(data_of(bytes));
  };
  post({wire::events_kind, serialise<schema::Events>([&](schema::Events::Builder out) {
          auto list = out.initEvents(length_of(batch_));
          for (unsigned i = 0; i < list.size(); ++i) encode_event(batch_[i], list[i], set_blob);
        })});
  batch_.clear();
  batch_bytes_ = 0;
}

void LogWriter::finish(const RecordingEnd& end) {
  flush_events();
  post({wire::end_kind, serialise<schema::End>([&](schema::End::Builder out) {
          out.setExitStatus(end.exit_status);
          out.setEvents(end.events);
          out.setTicks(end.ticks);
          out.setInstructions(end.instructions);
        })});
  stop();
  if (failure_) std::rethrow_exception(failure_);
}

void LogWriter::post(Message message) {
  std::unique_lock guard(mutex_);
  changed_.wait(guard, [&] { return queued_bytes_ < most_queued_bytes || failure_; });
  if (failure_) std::rethrow_exception(failure_);
  queued_bytes_ += message.bytes.size();
  queue_.push_back(std::move(message));
  changed_.notify_all();
}

void LogWriter::write_messages() {
  // Signals are for the thread that waits for the program.
  sigset_t all{};
  ::sigfillset(&all);
  ::pthread_sigmask(SIG_BLOCK, &all, nullptr);

  std::unique_lock guard(mutex_);
  while (!failure_) {
    changed_.wait(guard, [&] { return stopping_ || !queue_.empty(); });
    if (queue_.empty()) return;
    const Message message = std::move(queue_.front());
    queue_.pop_front();
    guard.unlock();
    std::exception_ptr failure;
    try {
      trace_.add_message(message.kind, as_bytes(message.bytes));
    } catch (...) {
      failure = std::current_exception();
    }
    guard.lock();
    failure_ = failure;
    queued_bytes_ -= message.bytes.size();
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
