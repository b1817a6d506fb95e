#include "replay/syscalls/call_memory.h"

#include <net/if.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include <algorithm>
#include <climits>

#include "core/mapping.h"

namespace tally::replay {
namespace {

using Ranges = std::vector<AddressRange>;

// No call moves more than this.
constexpr uint64_t largest_transfer = INT32_MAX;

AddressRange range_at(Address begin, uint64_t size) { return {begin, begin + std::min(size, largest_transfer)}; }

Ranges data_of_message(const msghdr& header, const process::Memory& memory, uint64_t limit) {
  return read_iovecs(memory, address_of(header.msg_iov), header.msg_iovlen, limit);
}

Ranges received_message(Address place, const process::Memory& memory, uint64_t limit) {
  const auto header = memory.read_value<msghdr>(place).value_or(msghdr{});
  Ranges ranges = {range_at(place, sizeof header), range_at(address_of(header.msg_name), header.msg_namelen),
                   range_at(address_of(header.msg_control), header.msg_controllen)};
  std::ranges::copy(data_of_message(header, memory, limit), std::back_inserter(ranges));
  return ranges;
}

Ranges written_in_messages(const Call& call, const process::Memory& memory, uint64_t used) {
  Ranges ranges;
  for (const Address place : message_headers(call, used)) {
    ranges.push_back(range_at(place, sizeof(mmsghdr)));
    if (call.does(Action::sends_many)) continue;
    const uint64_t size =
        used == largest_transfer ? used : memory.read_value<mmsghdr>(place).value_or(mmsghdr{}).msg_len;
    std::ranges::copy(received_message(place, memory, size), std::back_inserter(ranges));
  }
  return ranges;
}

// An ioctl's code may give the size of its structure. Any of that structure's first words may point to a buffer.
Ranges guess_outputs(const Call& call, Address place, const process::Memory& memory) {
  constexpr uint64_t fewest_words = 16;
  constexpr uint64_t most_words = 64;
  const uint64_t encoded = call.number == SYS_ioctl && _IOC_DIR(call[1]) != _IOC_NONE ? _IOC_SIZE(call[1]) : 0;
  std::vector<Address> words(encoded == 0 ? fewest_words : std::min(encoded / sizeof(Address), most_words));
  memory.read(place, {reinterpret_cast<uint8_t*>(words.data()), words.size() * sizeof(Address)});
  Ranges ranges = {range_at(place, std::max<uint64_t>(encoded, page_size()))};
  for (const Address word : words) ranges.push_back(range_at(word, page_size()));
  return ranges;
}

Ranges listed_interfaces(Address place, const process::Memory& memory) {
  const auto list = memory.read_value<ifconf>(place).value_or(ifconf{});
  return {range_at(place, sizeof list), range_at(address_of(list.ifc_buf), std::max(list.ifc_len, 0))};
}

// `used` is the result, in the unit that the call counts.
Ranges ranges_of(const Call& call, size_t index, const process::Memory& memory, uint64_t used) {
  const Argument& argument = call.row().arguments[index];
  const Address place = call.pointer(index);
  const uint64_t count = call[argument.count];
  const auto elements = [&](uint64_t number) {
    return Ranges{range_at(place, argument.header + std::min(number, largest_transfer) * argument.size)};
  };
  switch (argument.extent) {
    case Extent::none: return {};
    case Extent::at_most:
    case Extent::fixed: return elements(1);
    case Extent::string: return {range_at(place, memory.read_string(place, PATH_MAX).size() + 1)};
    case Extent::by_argument: return elements(static_cast<uint32_t>(count));
    case Extent::by_result: return elements(std::min(count, used));
    case Extent::by_length: return elements(memory.read_value<socklen_t>({count}).value_or(0));
    case Extent::bits: return elements(align_up(static_cast<uint32_t>(count), 64) / 8);
    case Extent::pages: return elements(align_up(count, page_size()) / page_size());
    case Extent::iovecs: return read_iovecs(memory, place, count, used);
    case Extent::message: return received_message(place, memory, used);
    case Extent::messages: return written_in_messages(call, memory, used);
    case Extent::spawn: return {range_at(spawn_words(call, memory).descriptor, sizeof(int))};
    case Extent::iovec: {
      Ranges ranges = read_iovecs(memory, place, 1, largest_transfer);
      ranges.push_back(range_at(place, sizeof(iovec)));
      return ranges;
    }
    case Extent::interfaces: return listed_interfaces(place, memory);
    case Extent::indirect: return {range_at(memory.read_value<Address>(place).value_or(Address{}), used)};
    case Extent::guessed: return guess_outputs(call, place, memory);
  }
  return {};
}

}  // namespace

std::vector<AddressRange> outputs_of(const Call& call, int64_t result, const process::Memory& memory) {
  const Syscall& row = call.row();
  if (result < 0 && result != -EFAULT && !row.traits.writes_on_failure) return {};
  // A fault can come at any point, so the whole of each buffer may have been used.
  const uint64_t used = result == -EFAULT ? largest_transfer : std::max<int64_t>(result, 0);
  Ranges ranges;
  for (size_t i = 0; i < row.arguments.size(); ++i) {
    // The lengths of a call that fails for its arguments mean nothing.
    if (!row.arguments[i].is_written || (result == -EINVAL && row.arguments[i].extent != Extent::fixed)) continue;
    std::ranges::copy(ranges_of(call, i, memory, used), std::back_inserter(ranges));
  }
  std::erase_if(ranges, [](const AddressRange& range) { return !range.begin || range.end <= range.begin; });
  return ranges;
}

bool has_loose_outputs(const Call& call) {
  return std::ranges::any_of(call.row().arguments, [](const Argument& argument) {
    return argument.extent == Extent::at_most || argument.extent == Extent::guessed;
  });
}

std::vector<AddressRange> buffers_of(const Call& call, const process::Memory& memory, uint64_t limit) {
  if (call.row().arguments[1].extent != Extent::message) return ranges_of(call, 1, memory, limit);
  return data_of_message(memory.read_value<msghdr>(call.pointer(1)).value_or(msghdr{}), memory, limit);
}

std::string transferred_bytes(const Call& call, const process::Memory& memory, uint64_t size) {
  std::string bytes;
  for (const AddressRange& buffer : buffers_of(call, memory, size)) bytes += read_range(memory, buffer);
  return bytes;
}

std::vector<Address> message_headers(const Call& call, uint64_t limit) {
  const Argument& argument = call.row().arguments[1];
  if (argument.extent == Extent::message) return {call.pointer(1)};
  std::vector<Address> places;
  const uint64_t count = argument.extent == Extent::messages ? static_cast<uint32_t>(call[argument.count]) : 0;
  for (uint64_t i = 0; i < std::min({count, limit, uint64_t{IOV_MAX}}); ++i) {
    places.push_back(call.pointer(1) + i * sizeof(mmsghdr));
  }
  return places;
}

}  // namespace tally::replay
