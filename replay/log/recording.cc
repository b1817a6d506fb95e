#include "replay/log/recording.h"

#include <capnp/serialize.h>

#include <algorithm>
#include <csignal>
#include <cstring>

#include "core/error.h"
#include "core/text.h"
#include "core/trace/decode.h"
#include "replay/log/recording.capnp.h"
#include "replay/log/survivors.h"
#include "replay/log/wire.h"
#include "replay/replaying.h"
#include "replay/x86_64/registers.h"
#include "replay/x86_64/varying.h"

namespace tally::replay {
namespace {

std::string string_of(capnp::Data::Reader data) { return std::string(as_text({data.begin(), data.size()})); }

std::vector<std::string> strings_of(capnp::List<capnp::Data>::Reader list) {
  std::vector<std::string> strings;
  for (const capnp::Data::Reader data : list) strings.push_back(string_of(data));
  return strings;
}

std::optional<process::Registers> registers_of(capnp::Data::Reader data) {
  return decode_registers({data.begin(), data.size()});
}

template <typename Root, typename Use>
void parse(const Recording& recording, Bytes message, const Use& use) {
  const kj::ArrayPtr words(reinterpret_cast<const capnp::word*>(message.data()), message.size() / sizeof(capnp::word));
  capnp::ReaderOptions options;
  options.traversalLimitInWords = words.size() * 4;
  try {
    capnp::FlatArrayMessageReader reader(words, options);
    use(reader.getRoot<Root>());
  } catch (const kj::Exception&) {
    recording.fail_invalid("a message is malformed");
  }
}

RecordedEvent decode_event(schema::Event::Reader in, const auto& bytes_of) {
  RecordedEvent event{.kind = static_cast<EventKind>(in.getKind()),
                      .thread = in.getThread(),
                      .ticks = in.getTicks(),
                      .instructions = in.getInstructions(),
                      .before = registers_of(in.getBefore()),
                      .after = registers_of(in.getAfter()),
                      .result = in.getResult(),
                      .file = FileId{in.getFile()},
                      .stream = in.getStream(),
                      .pid = Pid{in.getPid()},
                      .tid = Tid{in.getTid()},
                      .shares_memory = in.getSharesMemory(),
                      .detail = string_of(in.getDetail()),
                      .output_checksum = in.getOutputChecksum(),
                      .denied = in.getDenied()};
  for (const auto row : in.getWrites()) {
    MemoryWrite write{{row.getAddress()}, bytes_of(row.getContent())};
    if (row.getTid() == 0) {
      event.writes.push_back(std::move(write));
    } else {
      event.foreign_writes.push_back({Tid{row.getTid()}, std::move(write)});
    }
  }
  for (const auto update : in.getUpdates()) {
    event.updates.push_back({FileId{update.getFile()}, update.getSize(), update.getOffset(),
                             bytes_of(update.getContent()), update.getZeros()});
  }
  for (const auto region : in.getRegions()) {
    event.regions.push_back({{{region.getBegin()}, {region.getEnd()}},
                             region.getProtection(),
                             FileId{region.getFile()},
                             region.getOffset(),
                             region.getStack(),
                             region.getUnmapped()});
  }
  return event;
}

bool is_well_formed(const RecordedEvent& event) {
  const bool has_signal = event.result > 0 && event.result < NSIG;
  switch (event.kind) {
    case EventKind::exec: return event.after.has_value();
    case EventKind::syscall:
    case EventKind::blocked:
    case EventKind::exit:
    case EventKind::preempted: return event.before && event.stream <= STDERR_FILENO;
    case EventKind::spawn: return event.before && event.after;
    case EventKind::varying: return event.before && event.after && can_be_varying(as_bytes(event.detail));
    case EventKind::fault: return event.before && has_signal;
    case EventKind::handler: return event.after && has_signal;
    case EventKind::killed:
    case EventKind::death: return has_signal;
  }
  return false;
}

}  // namespace

Recording::Recording(const std::string& path) : file_(path) {
  trace::Catalog catalog;
  trace::Decoder decoder(file_, catalog);
  bool has_summary = false;
  uint64_t position = file_.position();
  while (const std::optional<trace::Message> message = file_.next()) {
    has_summary = message->kind == trace::MessageKind::summary;
    if (message->kind == trace::MessageKind::header) decoder.header(message->bytes);
    if (has_summary) decoder.summary(message->bytes);
    index(*message, std::exchange(position, file_.position()));
  }
  if (!has_start_ && has_summary) {
    throw Error(fmt::format("{} is a trace, but not a replayable one", path),
                "record with 'tally record --replayable'");
  }
  if (!has_start_ || indexed_events_ == 0) {
    throw Error(fmt::format("{} is truncated: it ends before the program starts", path), "copy or record it again");
  }
  if (has_summary && position != file_.size()) fail_invalid("it goes on after its end");
  if (has_end_ ? end_.events != indexed_events_ : has_summary) fail_invalid("events are missing");
  if (!has_end_) end_early();
  conditions_ = catalog.summary.conditions;
}

// The program dies with its recorder, so this is also what became of it.
void Recording::end_early() {
  if (progress_) index_events(message_at(*progress_), *progress_);
  end_.events = indexed_events_;
  Survivors survivors;
  for (uint64_t number = 0; number < indexed_events_; ++number) survivors.follow(event(number));
  added_deaths_ = survivors.deaths();
  end_ = {128 + SIGKILL, indexed_events_ + added_deaths_.size(), survivors.ticks(), survivors.instructions(), false};
}

std::optional<std::string> Recording::warning() const {
  if (end_.complete) return std::nullopt;
  return fmt::format(
      "{} is incomplete: it was cut short after {} events, as when the recorder is killed or the disk fills. It "
      "replays "
      "as far as it got, and there the program ends as by SIGKILL",
      path(), group_digits(indexed_events_));
}

void Recording::index(const trace::Message& message, uint64_t position) {
  if (message.kind == wire::start_kind) {
    parse<schema::Start>(*this, message.bytes, [&](schema::Start::Reader in) {
      if (in.getVersion() > recording_version) {
        throw Error(fmt::format("{} has recording format {}, which is newer than this Tally's {}", path(),
                                in.getVersion(), recording_version),
                    "upgrade Tally to replay it");
      }
      start_ = {strings_of(in.getCommand()), strings_of(in.getFeatures()), in.getStackLimit(), in.getSeed()};
    });
    has_start_ = true;
  } else if (message.kind == wire::file_kind) {
    parse<schema::File>(*this, message.bytes, [&](schema::File::Reader in) {
      if (in.getId() != files_.size() + 1 || in.getSize() > wire::file_size_limit)
        fail_invalid("a file is out of range");
      files_.push_back({{string_of(in.getPath()), in.getSize(), string_of(in.getIdentity()), in.getShared()}});
    });
  } else if (message.kind == wire::chunk_kind) {
    parse<schema::Chunk>(*this, message.bytes, [&](schema::Chunk::Reader in) {
      const uint64_t size = file(FileId{in.getFile()}).size;
      if (in.getOffset() > size || in.getBytes().size() > size - in.getOffset())
        fail_invalid("a chunk is out of range");
      files_[in.getFile() - 1].chunk_positions.push_back(position);
    });
  } else if (message.kind == wire::events_kind) {
    index_events(message.bytes, position);
    progress_.reset();
  } else if (message.kind == wire::progress_kind) {
    progress_ = position;
  } else if (message.kind == wire::end_kind) {
    parse<schema::End>(*this, message.bytes, [&](schema::End::Reader in) {
      end_ = {in.getExitStatus(), in.getEvents(), in.getTicks(), in.getInstructions()};
    });
    has_end_ = true;
  }
}

void Recording::index_events(Bytes message, uint64_t position) {
  parse<schema::Events>(*this, message, [&](schema::Events::Reader in) {
    batches_.push_back({indexed_events_, position});
    for (const auto event : in.getEvents()) numbers_.add(indexed_events_++, event.getCallCount());
  });
}

void Recording::check_processor() const {
  const std::vector<std::string> present = CpuProfile("native").features();
  std::vector<std::string> missing = start_.features;
  std::erase_if(missing, [&](const std::string& feature) { return std::ranges::count(present, feature) != 0; });
  if (missing.empty()) return;
  throw Error(fmt::format("cannot replay {}: it was recorded with CPU features that this one lacks: {}", path(),
                          join(missing, ", ")),
              "replay it on a CPU that has them, or record with --cpu-profile x86-64-v2 or x86-64-v3");
}

const RecordedEvent& Recording::event(uint64_t number) {
  if (number >= end_.events) fail_invalid("it ends before the program does");
  if (number >= indexed_events_) return added_deaths_.at(number - indexed_events_);
  if (number - first_loaded_ >= loaded_.size()) {
    load(*std::prev(std::ranges::upper_bound(batches_, number, {}, &Batch::first_event)));
  }
  return loaded_.at(number - first_loaded_);
}

RecordedEvent Recording::numbered_event(uint64_t number) {
  const EventPlace place = numbers_.place_of(number);
  return place.call == EventPlace::itself ? event(place.event) : buffered_call(event(place.event), place.call);
}

Bytes Recording::message_at(uint64_t position) {
  file_.seek(position);
  const std::optional<trace::Message> message = file_.next();
  if (!message) fail_invalid("it has changed since it was opened");
  return message->bytes;
}

void Recording::load(const Batch& batch) {
  const auto bytes_of = [&](schema::Blob::Reader blob) {
    if (blob.getFile() == 0) return string_of(blob.getBytes());
    const StoredFile& stored = file(FileId{blob.getFile()});
    // One with a path is a mapped file, which may be vast and mostly holes.
    if (stored.size > wire::blob_size_limit || !stored.path.empty()) fail_invalid("a write is out of range");
    std::string bytes(stored.size, '\0');
    read_file(FileId{blob.getFile()},
              [&](uint64_t offset, Bytes part) { bytes.replace(offset, part.size(), as_text(part)); });
    return bytes;
  };
  // Reading a file reuses the container's buffer.
  const Bytes message = message_at(batch.position);
  std::vector<uint64_t> copy(message.size() / sizeof(uint64_t) + 1);
  std::memcpy(copy.data(), message.data(), message.size());

  loaded_.clear();
  first_loaded_ = batch.first_event;
  parse<schema::Events>(*this, {reinterpret_cast<const uint8_t*>(copy.data()), message.size()},
                        [&](schema::Events::Reader in) {
                          for (const auto event : in.getEvents()) {
                            CallList& calls = loaded_.emplace_back(decode_event(event, bytes_of)).calls;
                            const capnp::Data::Reader records = event.getCalls();
                            if (!calls.append(as_text({records.begin(), records.size()}), event.getCallCount()))
                              fail_invalid("the record of a system call is malformed");
                          }
                        });
  if (!std::ranges::all_of(loaded_, is_well_formed)) fail_invalid("an event lacks what its kind needs");
}

const StoredFile& Recording::file(FileId id) const {
  const auto number = static_cast<size_t>(id);
  if (number == 0 || number > files_.size()) fail_invalid("it refers to a file that it does not hold");
  return files_[number - 1].file;
}

void Recording::read_file(FileId id, const std::function<void(uint64_t, Bytes)>& take) {
  file(id);
  for (const uint64_t position : files_[static_cast<size_t>(id) - 1].chunk_positions) {
    parse<schema::Chunk>(*this, message_at(position), [&](schema::Chunk::Reader in) {
      take(in.getOffset(), {in.getBytes().begin(), in.getBytes().size()});
    });
  }
}

void Recording::fail_invalid(std::string_view fault) const {
  throw Error(fmt::format("{} is corrupt: {}", path(), fault), "copy or record it again");
}

bool can_be_replayed(const std::string& path) {
  try {
    return Recording(path).end().events != 0;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace tally::replay
