// The outer layer of a .tally file: a magic number and format version, then frames. Each frame is one message,
// compressed and checksummed on its own, so any prefix of a file can be read. This layer does not look into messages.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "core/fd.h"
#include "core/types.h"

struct ZSTD_CCtx_s;
struct ZSTD_DCtx_s;

namespace tally::trace {

inline constexpr uint32_t format_version = 1;
inline constexpr size_t message_limit = size_t{256} << 20;

// These numbers are part of the format. A reader skips kinds that it does not know, so a change that old readers must
// not ignore needs a new format_version.
enum class MessageKind : uint32_t {
  header = 1,
  tables = 2,
  samples = 3,
  path_costs = 4,
  instruction_costs = 5,
  call_edges = 6,
  summary = 7,
};

// Kinds from here up belong to other layers. 256 to 511 are for replay.
inline constexpr MessageKind first_foreign_kind{256};

// CRC-32. That of two parts is checksum_of(second, checksum_of(first)).
uint32_t checksum_of(std::string_view bytes, uint32_t before = 0);

// Whether a file starts as ours do. False if it cannot be read.
bool is_trace_file(const std::string& path);

class ContainerWriter {
 public:
  // An existing file is renamed to PATH.old. With an empty path, the next profile_NNNN.tally is made. Only its
  // owner can read either file, until share().
  explicit ContainerWriter(const std::string& path);

  const std::string& path() const { return path_; }
  uint64_t bytes_written() const { return bytes_written_; }

  // The frame is in the file when this returns.
  void write(MessageKind kind, Bytes message);
  // Lets others read the file, as far as the umask and the file that it replaced allow.
  void share();
  void close();
  // Removes the file and puts PATH.old back.
  void discard();

 private:
  void replace(const std::string& place);
  void restore_old(const std::string& place);

  std::string path_;
  std::string created_;  // where path_ leads; empty if it is written in place
  unsigned shared_permissions_;
  std::optional<unsigned> old_permissions_;  // of the file that became PATH.old, if any
  Fd fd_;
  std::unique_ptr<ZSTD_CCtx_s, size_t (*)(ZSTD_CCtx_s*)> compressor_;
  std::string buffer_;
  uint64_t bytes_written_ = 0;
};

struct Message {
  MessageKind kind = MessageKind::header;
  Bytes bytes;  // aligned to 8, and valid until the next read
};

class ContainerReader {
 public:
  // Throws if the file is foreign or newer.
  explicit ContainerReader(std::string path);

  const std::string& path() const { return path_; }
  // As it was on opening. Whatever a recorder appends later is not read.
  uint64_t size() const { return size_; }
  // The offset of the next frame.
  uint64_t position() const { return position_; }
  void seek(uint64_t position) { position_ = position; }

  // None at the end of the file, or if it ends within this frame. Throws if the frame is corrupt.
  std::optional<Message> next();
  // Throws the error for a fault in the frame last read.
  [[noreturn]] void fail_corrupt(std::string_view fault) const;

 private:
  size_t read_at(uint64_t offset, void* destination, size_t size) const;
  void check_preamble();

  std::string path_;
  Fd fd_;
  uint64_t size_ = 0;
  uint64_t position_ = 0;
  uint64_t frame_start_ = 0;
  std::unique_ptr<ZSTD_DCtx_s, size_t (*)(ZSTD_DCtx_s*)> decompressor_;
  std::vector<uint8_t> stored_;
  std::vector<uint64_t> words_;
};

}  // namespace tally::trace
