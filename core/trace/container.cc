#include "core/trace/container.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <zlib.h>
#include <zstd.h>

#include <array>
#include <bit>
#include <cstdio>
#include <cstring>

#include "core/error.h"
#include "core/files.h"
#include "core/output_file.h"
#include "core/output_guard.h"
#include "core/trace/naming.h"

namespace tally::trace {
namespace {

static_assert(std::endian::native == std::endian::little, "the format is little-endian");

// The high byte and the line ends show up a file that was passed through a text conversion.
constexpr std::array<char, 8> magic = {'\x89', 'T', 'A', 'L', 'L', 'Y', '\r', '\n'};

// Higher levels gain little on columns of small numbers, and the recorder waits while we compress.
constexpr int compression_level = 3;
// A recording must keep up with all that its program reads.
constexpr int foreign_compression_level = 1;
// Tables are most of a sampled trace. They mix text and columns, so each short block gains from codes of its own.
constexpr int table_compression_level = 6;
constexpr size_t table_block_size = 8192;

struct Preamble {
  std::array<char, 8> magic;
  uint32_t version;
  uint32_t checksum;
};

// With a checksum of its own, so that a damaged size is not mistaken for a file that was cut short.
struct FrameHeader {
  MessageKind kind;
  uint32_t stored_size;
  uint32_t message_size;
  uint32_t stored_checksum;
  uint32_t checksum;
};

// Returns the size, or one of zstd's errors.
size_t compress_tables(ZSTD_CCtx* context, ZSTD_outBuffer output, Bytes message) {
  ::ZSTD_CCtx_reset(context, ZSTD_reset_session_only);
  ::ZSTD_CCtx_setParameter(context, ZSTD_c_compressionLevel, table_compression_level);
  ::ZSTD_CCtx_setPledgedSrcSize(context, message.size());
  for (ZSTD_inBuffer input{message.data(), 0, 0};;) {
    input.size = std::min(input.size + table_block_size, message.size());
    const bool last = input.size == message.size();
    const size_t result = ::ZSTD_compressStream2(context, &output, &input, last ? ZSTD_e_end : ZSTD_e_flush);
    if (::ZSTD_isError(result) != 0) return result;
    if (last && result == 0) return output.pos;
  }
}

uint32_t checksum_at(const void* data, size_t size) { return checksum_of({static_cast<const char*>(data), size}); }

template <typename Record>
uint32_t checksum_of_fields(const Record& record) {
  return checksum_at(&record, offsetof(Record, checksum));
}

Fd create_numbered(std::string& path) {
  for (;;) {
    path = next_trace_name();
    // Another recorder may have taken the name since we looked.
    const int fd = ::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, private_mode);
    if (fd >= 0 || errno != EEXIST || path == next_trace_name()) return Fd(check_os(fd, "create {}", path));
  }
}

// The kernel tells the umask only in exchange for another.
unsigned default_permissions() {
  const mode_t mask = ::umask(0077);
  ::umask(mask);
  return 0666 & ~mask;
}

Fd open_trace(const std::string& path) {
  note_input(path, "the trace");
  return open_file(path, O_RDONLY | O_NONBLOCK);
}

}  // namespace

uint32_t checksum_of(std::string_view bytes, uint32_t before) {
  return static_cast<uint32_t>(::crc32_z(before, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size()));
}

bool is_trace_file(const std::string& path) {
  const Fd fd(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  std::array<char, 8> start{};
  return fd && ::pread(fd.get(), start.data(), start.size(), 0) == std::ssize(start) && start == magic;
}

ContainerWriter::ContainerWriter(const std::string& path)
    : path_(path),
      shared_permissions_(permissions_of(path).value_or(0666) & default_permissions()),
      compressor_(::ZSTD_createCCtx(), ::ZSTD_freeCCtx) {
  if (path.empty()) {
    fd_ = create_numbered(path_);
    created_ = path_;
  } else if (const std::optional<std::string> place = replaceable_file(path)) {
    replace(*place);
  } else {
    fd_ = open_in_place(path, private_mode);
  }
  Preamble preamble{magic, format_version, 0};
  preamble.checksum = checksum_of_fields(preamble);
  // It goes out with the first frame.
  buffer_.assign(reinterpret_cast<const char*>(&preamble), sizeof preamble);
}

void ContainerWriter::replace(const std::string& place) {
  claim_output(place);
  old_permissions_ = keep_as_old(place, private_mode);
  try {
    fd_ = open_file(place, O_WRONLY | O_CREAT | O_EXCL, private_mode);
  } catch (const Error&) {
    restore_old(place);
    throw;
  }
  created_ = place;
}

void ContainerWriter::restore_old(const std::string& place) {
  const std::optional<unsigned> permissions = std::exchange(old_permissions_, std::nullopt);
  if (!permissions) return;
  check_os(std::rename((place + ".old").c_str(), place.c_str()), "rename {0}.old to {0}", place);
  ::chmod(place.c_str(), *permissions);
}

void ContainerWriter::write(MessageKind kind, Bytes message) {
  if (message.size() > message_limit) {
    throw Error(fmt::format("cannot write {}: a message of {} bytes is over the limit of {}", path_, message.size(),
                            message_limit));
  }
  const size_t start = buffer_.size();
  const size_t room = ::ZSTD_compressBound(message.size());
  buffer_.resize(start + sizeof(FrameHeader) + room);
  char* stored = buffer_.data() + start + sizeof(FrameHeader);
  const int level = kind >= first_foreign_kind ? foreign_compression_level : compression_level;
  const size_t size = kind == MessageKind::tables
                          ? compress_tables(compressor_.get(), {stored, room, 0}, message)
                          : ::ZSTD_compressCCtx(compressor_.get(), stored, room, message.data(), message.size(), level);
  if (::ZSTD_isError(size) != 0) throw Error(fmt::format("cannot compress {}: {}", path_, ::ZSTD_getErrorName(size)));

  FrameHeader header{kind, static_cast<uint32_t>(size), static_cast<uint32_t>(message.size()),
                     checksum_at(stored, size), 0};
  header.checksum = checksum_of_fields(header);
  std::memcpy(buffer_.data() + start, &header, sizeof header);
  buffer_.resize(start + sizeof header + size);
  write_all(fd_.get(), buffer_, path_);
  bytes_written_ += buffer_.size();
  buffer_.clear();
}

void ContainerWriter::share() {
  struct stat status{};
  if (::fstat(fd_.get(), &status) != 0 || !S_ISREG(status.st_mode)) return;
  // If either fails, the file stays private, which loses nothing.
  ::fchmod(fd_.get(), shared_permissions_);
  if (old_permissions_) ::chmod((created_ + ".old").c_str(), *old_permissions_);
}

void ContainerWriter::close() { check_os(::close(fd_.release()), "write {}", path_); }

void ContainerWriter::discard() {
  fd_.reset();
  const std::string created = std::exchange(created_, "");
  if (created.empty()) return;
  ::unlink(created.c_str());
  restore_old(created);
}

ContainerReader::ContainerReader(std::string path)
    : path_(std::move(path)), fd_(open_trace(path_)), decompressor_(::ZSTD_createDCtx(), ::ZSTD_freeDCtx) {
  struct stat status{};
  check_os(::fstat(fd_.get(), &status), "read {}", path_);
  if (!S_ISREG(status.st_mode)) {
    throw Error(fmt::format("{} is not a regular file", path_), "name a .tally file; save a piped trace to one first");
  }
  size_ = status.st_size;
  check_preamble();
  position_ = sizeof(Preamble);
}

void ContainerReader::check_preamble() {
  Preamble preamble{};
  const size_t got = read_at(0, &preamble, sizeof preamble);
  const std::string_view start(preamble.magic.data(), std::min(got, magic.size()));
  if (got == 0) throw Error(fmt::format("{} is empty, and not a Tally trace", path_), "record it again");
  if (!std::string_view(magic.data(), magic.size()).starts_with(start)) {
    throw Error(fmt::format("{} is not a Tally trace", path_),
                start == "PERFILE2" ? "it is a perf recording: convert it with 'tally import'"
                                    : "name a file that 'tally record' wrote");
  }
  // The header is then missing too, which the caller reports.
  if (got < sizeof preamble) return;
  if (preamble.version > format_version) {
    const bool damaged = preamble.checksum != checksum_of_fields(preamble);
    throw Error(fmt::format("{} has trace format {}, which is newer than this Tally's {}", path_, preamble.version,
                            format_version),
                damaged ? "upgrade Tally; if none reads it, the file is corrupt" : "upgrade Tally to read it");
  }
  if (preamble.version == 0 || preamble.checksum != checksum_of_fields(preamble)) fail_corrupt("wrong checksum");
}

std::optional<Message> ContainerReader::next() {
  frame_start_ = position_;
  FrameHeader header{.kind = MessageKind::header};
  if (read_at(position_, &header, sizeof header) < sizeof header) return std::nullopt;
  if (header.checksum != checksum_of_fields(header)) fail_corrupt("wrong checksum");
  if (header.message_size > message_limit || header.stored_size > ::ZSTD_compressBound(message_limit)) {
    fail_corrupt("a message is over the size limit");
  }
  if (position_ + sizeof header + header.stored_size > size_) return std::nullopt;

  stored_.resize(header.stored_size);
  if (read_at(position_ + sizeof header, stored_.data(), stored_.size()) < stored_.size()) return std::nullopt;
  if (header.stored_checksum != checksum_at(stored_.data(), stored_.size())) fail_corrupt("wrong checksum");

  words_.resize(std::max<size_t>(words_.size(), header.message_size / sizeof(uint64_t) + 1));
  const size_t size =
      ::ZSTD_decompressDCtx(decompressor_.get(), words_.data(), header.message_size, stored_.data(), stored_.size());
  if (size != header.message_size) fail_corrupt("a message does not decompress");
  position_ += sizeof header + header.stored_size;
  return Message{header.kind, {reinterpret_cast<const uint8_t*>(words_.data()), size}};
}

void ContainerReader::fail_corrupt(std::string_view fault) const {
  constexpr uint64_t after_header = sizeof(Preamble) + 1;
  const std::string salvage =
      frame_start_ < after_header
          ? ""
          : fmt::format("; its first {0} bytes still read as an incomplete trace (head -c {0})", frame_start_);
  throw Error(fmt::format("{} is corrupt at byte {}: {}", path_, frame_start_, fault),
              "copy or record it again" + salvage);
}

size_t ContainerReader::read_at(uint64_t offset, void* destination, size_t size) const {
  size_t done = 0;
  while (done < size) {
    const ssize_t got = retry_interrupted([&] {
      return ::pread(fd_.get(), static_cast<char*>(destination) + done, size - done, static_cast<off_t>(offset + done));
    });
    if (check_os(got, "read {}", path_) == 0) break;
    done += got;
  }
  return done;
}

}  // namespace tally::trace
