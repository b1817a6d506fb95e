// Where host facts come from. Everything that describes a machine is read through a Source, so that the same code
// describes this machine and a recorded one.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace tally::host {

// What the kernel tells a process through calls instead of files.
struct System {
  std::string machine;  // these three as from uname(2)
  std::string release;
  std::string version;
  std::vector<int> allowed_cpus;
  uint64_t hardware_capabilities = 0;  // AT_HWCAP
};

struct CpuidLeaf {
  uint32_t eax = 0;
  uint32_t ebx = 0;
  uint32_t ecx = 0;
  uint32_t edx = 0;
};

// The characters that CPUID packs into these registers, up to the first NUL.
std::string cpuid_text(std::initializer_list<uint32_t> registers);

class Source {
 public:
  virtual ~Source() = default;

  virtual std::optional<std::string> read(const std::string& path) const = 0;
  // Sorted names; none if there is no such directory.
  virtual std::vector<std::string> list(const std::string& directory) const = 0;
  // All zero on other architectures.
  virtual CpuidLeaf cpuid(uint32_t leaf, uint32_t subleaf) const = 0;
  virtual System system() const = 0;

  // A one-line file without its white space, or "" if it is absent.
  std::string read_line(const std::string& path) const;
  std::optional<int64_t> read_number(const std::string& path) const;
};

const Source& this_machine();

// A machine described by lines of "KEY = VALUE". A key is one of
//
//     /a/file                  "\n" in the value separates lines, and the value "<absent>" removes the file
//     cpuid LEAF SUBLEAF       the value is EAX, EBX, ECX and EDX
//     machine, release, version, allowed_cpus, hwcap
//
// Blank lines and those that start with '#' are ignored.
class RecordedSource final : public Source {
 public:
  explicit RecordedSource(std::string_view text = {}) { amend(text); }

  // Later values replace earlier ones.
  void amend(std::string_view text);

  std::optional<std::string> read(const std::string& path) const override;
  std::vector<std::string> list(const std::string& directory) const override;
  CpuidLeaf cpuid(uint32_t leaf, uint32_t subleaf) const override;
  System system() const override { return system_; }

 private:
  bool set(std::string_view key, std::string_view value);
  bool set_file(const std::string& path, std::string_view value);
  bool set_cpuid(std::string_view key, std::string_view value);

  std::map<std::string, std::string> files_;
  std::map<std::pair<uint32_t, uint32_t>, CpuidLeaf> leaves_;
  System system_;
};

}  // namespace tally::host
