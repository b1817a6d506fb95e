#include "core/symbols/elf/decompress.h"

#include <elf.h>
#include <libdeflate.h>
#include <lzma.h>
#include <sys/mman.h>
#include <zstd.h>

#include <memory>

#include "core/cursor.h"
#include "core/error.h"

namespace tally::symbols {
namespace {

constexpr uint32_t compression_zstd = 2;  // ELFCOMPRESS_ZSTD, which glibc 2.36 does not define
constexpr uint64_t section_size_limit = uint64_t{16} << 30;
constexpr uint64_t xz_size_limit = uint64_t{256} << 20;

Error undecodable(std::string_view name) { return Error(fmt::format("{} cannot be decompressed", name)); }

// Untouched pages cost nothing, so a header that lies about the size does no harm.
Mapping output_buffer(uint64_t size, std::string_view name) {
  if (size > section_size_limit) throw undecodable(name);
  Mapping buffer(size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0, name);
  if (size != 0) ::madvise(buffer.data(), size, MADV_HUGEPAGE);
  return buffer;
}

// libdeflate takes a third of the time of the zlib that libelf would use, which counts for libc's 8 MB.
Mapping inflate(Bytes input, uint64_t size, std::string_view name) {
  Mapping output = output_buffer(size, name);
  const std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> decompressor(
      libdeflate_alloc_decompressor(), &libdeflate_free_decompressor);
  if (!decompressor || libdeflate_zlib_decompress(decompressor.get(), input.data(), input.size(), output.data(), size,
                                                  nullptr) != LIBDEFLATE_SUCCESS) {
    throw undecodable(name);
  }
  return output;
}

}  // namespace

Mapping decompress_section(Bytes contents, std::string_view name) {
  Cursor cursor(contents, name);
  const auto header = cursor.read<Elf64_Chdr>();
  const Bytes input = cursor.take(cursor.remaining());
  if (header.ch_type == ELFCOMPRESS_ZLIB) return inflate(input, header.ch_size, name);
  if (header.ch_type != compression_zstd) throw undecodable(name);
  Mapping output = output_buffer(header.ch_size, name);
  if (ZSTD_decompress(output.data(), output.size(), input.data(), input.size()) != output.size()) {
    throw undecodable(name);
  }
  return output;
}

Mapping room_for_section(Bytes contents, std::string_view name) {
  return output_buffer(Cursor(contents, name).read<Elf64_Chdr>().ch_size, name);
}

Mapping decompress_gnu_section(Bytes contents, std::string_view name) {
  Cursor cursor(contents, name);
  if (as_text(cursor.take(4)) != "ZLIB") throw undecodable(name);
  const uint64_t size = __builtin_bswap64(cursor.read<uint64_t>());
  return inflate(cursor.take(cursor.remaining()), size, name);
}

std::vector<uint8_t> decompress_xz(Bytes contents, std::string_view name) {
  for (size_t capacity = contents.size() * 8 + 4096; capacity <= xz_size_limit; capacity *= 4) {
    std::vector<uint8_t> output(capacity);
    uint64_t memory_limit = xz_size_limit;
    size_t consumed = 0;
    size_t produced = 0;
    const lzma_ret result = lzma_stream_buffer_decode(&memory_limit, 0, nullptr, contents.data(), &consumed,
                                                      contents.size(), output.data(), &produced, capacity);
    if (result == LZMA_OK) {
      output.resize(produced);
      return output;
    }
    if (result != LZMA_BUF_ERROR) break;
  }
  throw undecodable(name);
}

}  // namespace tally::symbols
