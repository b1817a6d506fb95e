// What the encoder and the decoder must agree on, beyond trace.capnp.
#pragma once

#include <cstddef>
#include <cstdint>

namespace tally::trace::wire {

// In one message. A column of zeros takes no room, so a message's size does not bound its rows.
inline constexpr size_t row_limit = size_t{1} << 20;
// Locations, counters or costs in one message.
inline constexpr size_t value_limit = size_t{1} << 22;

inline constexpr unsigned kernel_mark = 1;
inline constexpr unsigned jit_mark = 2;
inline constexpr unsigned no_debug_info_mark = 4;

inline constexpr unsigned state_mask = 3;  // a ThreadState
inline constexpr unsigned has_data_address = 4;
inline constexpr unsigned has_tick = 8;
inline constexpr unsigned has_values = 16;

}  // namespace tally::trace::wire
