// The records that perf itself adds to the kernel's.
#pragma once

#include <cstdint>

namespace tally::pmu::perf_import {

inline constexpr uint32_t first_tool_record = 64;
inline constexpr uint32_t attr_record = 64;
inline constexpr uint32_t tracing_data_record = 66;  // followed by data that its size leaves out
inline constexpr uint32_t build_id_record = 67;
inline constexpr uint32_t finished_round_record = 68;
inline constexpr uint32_t hardware_trace_record = 71;  // likewise
inline constexpr uint32_t feature_record = 80;
inline constexpr uint32_t compressed_record = 81;
inline constexpr uint32_t sized_compressed_record = 83;

}  // namespace tally::pmu::perf_import
