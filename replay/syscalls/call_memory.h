// The memory that a call names, as its row describes it.
#pragma once

#include "replay/syscalls/call.h"

namespace tally::replay {

// All that the kernel may have written, for a call that has returned or blocked. It can be more than was written, and
// after a failure it can be far more than is mapped.
std::vector<AddressRange> outputs_of(const Call& call, int64_t result, const process::Memory& memory);
// Whether those can reach far beyond the program's buffers even if the call succeeds.
bool has_loose_outputs(const Call& call);

// The data of a call that reads or writes, in order, and cut to `limit` bytes.
std::vector<AddressRange> buffers_of(const Call& call, const process::Memory& memory, uint64_t limit = UINT64_MAX);
// The first `size` bytes of that data.
std::string transferred_bytes(const Call& call, const process::Memory& memory, uint64_t size);

// Where each struct msghdr of a call is, up to `limit` of them.
std::vector<Address> message_headers(const Call& call, uint64_t limit);

}  // namespace tally::replay
