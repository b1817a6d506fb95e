#include "replay/x86_64/cpu_profile.h"

#include <cpuid.h>
#include <elf.h>

#include <algorithm>
#include <cstring>

#include "core/error.h"

namespace tally::replay {
namespace {

using Leaf = CpuProfile::Leaf;
enum CpuidWord : uint8_t { eax, ebx, ecx, edx };

constexpr uint32_t extended = 0x80000000;
constexpr uint32_t first_brand_leaf = extended + 2;
constexpr uint32_t brand_leaves = 3;

struct Feature {
  const char* name;
  uint32_t leaf;
  CpuidWord word;
  uint8_t bit;
  int level;  // the first x86-64 level that has it, or 0 for none
  uint32_t subleaf = 0;
};

// clang-format off
constexpr auto known_features = std::to_array<Feature>({
    {"fpu", 1, edx, 0, 1}, {"tsc", 1, edx, 4, 1}, {"cx8", 1, edx, 8, 1}, {"cmov", 1, edx, 15, 1},
    {"clflush", 1, edx, 19, 1}, {"mmx", 1, edx, 23, 1}, {"fxsr", 1, edx, 24, 1}, {"sse", 1, edx, 25, 1},
    {"sse2", 1, edx, 26, 1}, {"syscall", extended + 1, edx, 11, 1}, {"lm", extended + 1, edx, 29, 1},
    {"sse3", 1, ecx, 0, 2}, {"ssse3", 1, ecx, 9, 2}, {"cx16", 1, ecx, 13, 2}, {"sse4_1", 1, ecx, 19, 2},
    {"sse4_2", 1, ecx, 20, 2}, {"popcnt", 1, ecx, 23, 2}, {"lahf_lm", extended + 1, ecx, 0, 2},
    {"fma", 1, ecx, 12, 3}, {"movbe", 1, ecx, 22, 3}, {"xsave", 1, ecx, 26, 3}, {"osxsave", 1, ecx, 27, 3},
    {"avx", 1, ecx, 28, 3}, {"f16c", 1, ecx, 29, 3}, {"bmi1", 7, ebx, 3, 3}, {"avx2", 7, ebx, 5, 3},
    {"bmi2", 7, ebx, 8, 3}, {"lzcnt", extended + 1, ecx, 5, 3},
    {"pclmulqdq", 1, ecx, 1, 0}, {"aes", 1, ecx, 25, 0}, {"avx512f", 7, ebx, 16, 0}, {"avx512dq", 7, ebx, 17, 0},
    {"adx", 7, ebx, 19, 0}, {"avx512ifma", 7, ebx, 21, 0}, {"clflushopt", 7, ebx, 23, 0}, {"clwb", 7, ebx, 24, 0},
    {"avx512cd", 7, ebx, 28, 0}, {"sha", 7, ebx, 29, 0}, {"avx512bw", 7, ebx, 30, 0}, {"avx512vl", 7, ebx, 31, 0},
    {"avx512vbmi", 7, ecx, 1, 0}, {"avx512vbmi2", 7, ecx, 6, 0}, {"gfni", 7, ecx, 8, 0}, {"vaes", 7, ecx, 9, 0},
    {"vpclmulqdq", 7, ecx, 10, 0}, {"avx512vnni", 7, ecx, 11, 0}, {"avx512bitalg", 7, ecx, 12, 0},
    {"avx512vpopcntdq", 7, ecx, 14, 0}, {"movdiri", 7, ecx, 27, 0}, {"movdir64b", 7, ecx, 28, 0},
    {"avx512vp2intersect", 7, edx, 8, 0}, {"serialize", 7, edx, 14, 0}, {"avx512fp16", 7, edx, 23, 0},
    {"amx_tile", 7, edx, 24, 0}, {"avxvnni", 7, eax, 4, 0, 1}, {"avx512bf16", 7, eax, 5, 0, 1},
    {"xsaveopt", 0xd, eax, 0, 0, 1}, {"xsavec", 0xd, eax, 1, 0, 1}, {"sse4a", extended + 1, ecx, 6, 0},
    {"xop", extended + 1, ecx, 11, 0}, {"fma4", extended + 1, ecx, 16, 0},
});
// clang-format on

Leaf host_leaf(uint32_t leaf, uint32_t subleaf) {
  Leaf words{};
  __cpuid_count(leaf, subleaf, words[eax], words[ebx], words[ecx], words[edx]);
  // Leave out which core this is, and transactions, which abort at random.
  constexpr uint32_t transactions = 1U << 4 | 1U << 11;
  if (leaf == 1) words[ebx] &= 0x00ffffff;
  if (leaf == 7 && subleaf == 0) words[ebx] &= ~transactions;
  if (leaf == 0xb || leaf == 0x1f || leaf == extended + 0x26) words[edx] = 0;
  if (leaf == extended + 0x1e) words = {0, words[ebx] & 0xff00, 0, 0};
  return words;
}

// 32 KiB each of data and instructions, 256 KiB and 8 MiB, with 64-byte lines, for one core.
Leaf cache_leaf(uint32_t index) {
  struct Cache {
    uint32_t type, level, ways, sets;
  };
  constexpr std::array<Cache, 4> caches = {{{1, 1, 8, 64}, {2, 1, 8, 64}, {3, 2, 8, 512}, {3, 3, 16, 8192}}};
  if (index >= caches.size()) return {};
  const Cache& cache = caches[index];
  return {cache.type | cache.level << 5 | 1U << 8, (cache.ways - 1) << 22 | 63, cache.sets - 1, 0};
}

// xsave stores what the real CPU has, whatever cpuid said, so the size is that of the largest: AVX-512 with AMX.
Leaf xsave_leaf(uint32_t subleaf) {
  constexpr uint32_t largest_area = 11008;
  if (subleaf == 0) return {7, largest_area, largest_area, 0};
  return subleaf == 2 ? Leaf{256, 576, 0, 0} : Leaf{};
}

Leaf text_leaf(std::string_view text, size_t index) {
  std::array<Leaf, brand_leaves> leaves{};
  std::memcpy(leaves.data(), text.data(), std::min(text.size(), sizeof leaves));
  return leaves[index];
}

// The vendor and model are real ones, since glibc looks for caches only on those that it knows.
Leaf described_leaf(int level, const std::string& name, uint32_t leaf, uint32_t subleaf) {
  constexpr uint32_t nehalem = 0x106a5;
  constexpr uint32_t haswell = 0x306c3;
  if (leaf - first_brand_leaf < brand_leaves) return text_leaf("Tally " + name, leaf - first_brand_leaf);
  switch (leaf) {
    case 0: return {0xd, signature_INTEL_ebx, signature_INTEL_ecx, signature_INTEL_edx};
    case 1: return {level == 2 ? nehalem : haswell, 0x10800, 0, 0};
    case 2: return {0xff01, 0, 0, 0};  // the caches are in leaf 4
    case 4: return cache_leaf(subleaf);
    case 0xb: return subleaf < 2 ? Leaf{0, 1, (subleaf + 1) << 8 | subleaf, 0} : Leaf{0, 0, subleaf & 0xff, 0};
    case 0xd: return level == 2 ? Leaf{} : xsave_leaf(subleaf);
    case extended: return {extended + 8, 0, 0, 0};
    case extended + 6: return {0, 0, 256U << 16 | 0x6040, 0};
    case extended + 8: return {0x3028, 0, 0, 0};
    default: return {};
  }
}

bool is_in_level(const Feature& feature, int level) { return feature.level != 0 && feature.level <= level; }

}  // namespace

CpuProfile::CpuProfile(std::string name) : name_(std::move(name)) {
  if (name_ == "native") return;
  const std::vector<std::string> present = features();
  known_.clear();
  level_ = name_ == "x86-64-v2" ? 2 : 3;
  for (const Feature& feature : known_features) {
    if (!is_in_level(feature, level_) || std::ranges::count(present, feature.name) != 0) continue;
    throw Error(fmt::format("this CPU cannot stand in for {}: it lacks {}", name_, feature.name),
                "choose a lower --cpu-profile");
  }
}

Leaf CpuProfile::cpuid(uint32_t leaf, uint32_t subleaf) {
  const auto [place, is_new] = known_.try_emplace({leaf, subleaf});
  Leaf& words = place->second;
  if (!is_new) return words;
  if (is_native()) return words = host_leaf(leaf, subleaf);
  words = described_leaf(level_, name_, leaf, subleaf);
  for (const Feature& feature : known_features) {
    const bool here = feature.leaf == leaf && (leaf != 7 || subleaf == 0);
    if (here && is_in_level(feature, level_)) words[feature.word] |= 1U << feature.bit;
  }
  return words;
}

uint64_t CpuProfile::xgetbv() const {
  if (!is_native()) return level_ == 2 ? 3 : 7;
  uint32_t low = 0;
  uint32_t high = 0;
  asm("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  return uint64_t{high} << 32 | low;
}

std::vector<std::string> CpuProfile::features() {
  std::vector<std::string> names;
  for (const Feature& feature : known_features) {
    if (feature.leaf > cpuid(feature.leaf & extended, 0)[eax]) continue;
    if ((cpuid(feature.leaf, feature.subleaf)[feature.word] >> feature.bit & 1) != 0) names.emplace_back(feature.name);
  }
  return names;
}

void pin_processor(process::StartupTable& table, CpuProfile& cpu) {
  // Enough for the signal frame of the largest processor, since it is the real one that the kernel saves.
  constexpr uint64_t signal_stack_size = 12288;
  table.set(AT_HWCAP, cpu.cpuid(1, 0).back());
  table.set(AT_HWCAP2, 0);
  table.set(AT_MINSIGSTKSZ, signal_stack_size);
}

}  // namespace tally::replay
