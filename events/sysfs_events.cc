#include "events/sysfs_events.h"

#include <algorithm>
#include <charconv>
#include <set>

#include "core/error.h"
#include "core/suggest.h"
#include "core/text.h"

namespace tally::events {
namespace {

std::string pmu_folder(const host::Pmu& pmu) { return "/sys/bus/event_source/devices/" + pmu.name; }

// "uncore_imc" for "uncore_imc_3".
std::string_view family_name(std::string_view name) {
  const size_t mark = name.rfind('_');
  return mark != std::string_view::npos && parse_unsigned(name.substr(mark + 1), 10) ? name.substr(0, mark) : name;
}

uint64_t* config_field(std::string_view name, Encoding& encoding) {
  if (name == "config") return &encoding.config;
  if (name == "config1") return &encoding.config1;
  return name == "config2" ? &encoding.config2 : nullptr;
}

// Files such as "energy-pkg.unit" describe an event, and are not one.
std::vector<std::string> event_files(const host::Source& source, const host::Pmu& pmu) {
  std::vector<std::string> names = source.list(pmu_folder(pmu) + "/events");
  std::erase_if(names, [](const std::string& name) {
    return name.ends_with(".scale") || name.ends_with(".unit") || name.ends_with(".per-pkg") ||
           name.ends_with(".snapshot");
  });
  return names;
}

const std::string* find_ignoring_case(const std::vector<std::string>& names, std::string_view lower_name) {
  const auto found = std::ranges::find_if(names, [&](const std::string& name) { return to_lower(name) == lower_name; });
  return found == names.end() ? nullptr : &*found;
}

// Applies "term=value,..." to one PMU's encoding.
class TermReader {
 public:
  TermReader(const host::Source& source, const host::Pmu& pmu, Event& event, Encoding& encoding)
      : source_(source),
        pmu_(pmu),
        event_(event),
        encoding_(encoding),
        formats_(source.list(pmu_folder(pmu) + "/format")),
        named_events_(event_files(source, pmu)) {}

  void read(std::string_view terms) {
    // A named event gives defaults, wherever it stands in the list.
    std::vector<std::string_view> others;
    for (const std::string_view term : split(terms, ',')) {
      const std::string* name = find_ignoring_case(named_events_, to_lower(trim(term)));
      if (name != nullptr) read_named_event(*name);
      if (name == nullptr) others.push_back(term);
    }
    for (const std::string_view term : others) read_term(term);
    if (unanswered_.empty()) return;
    throw Error(fmt::format("this event of {} needs a value for '{}'", pmu_.name, *unanswered_.begin()),
                fmt::format("add {}=N between the slashes", *unanswered_.begin()));
  }

 private:
  void read_named_event(const std::string& name) {
    const std::string path = fmt::format("{}/events/{}", pmu_folder(pmu_), name);
    const std::string terms = source_.read_line(path);
    for (const std::string_view term : split(terms, ',')) read_term(term);
    event_.unit = source_.read_line(path + ".unit");
    const std::string scale = source_.read_line(path + ".scale");
    std::from_chars(scale.data(), scale.data() + scale.size(), event_.scale);
    if (name != "mem-loads" && name != "mem-stores") return;
    encoding_.samples_memory = encoding_.most_precise = true;
    encoding_.precise = 1;
    // From Sapphire Rapids on, the data source of a load is right only in a group under this event.
    if (name == "mem-loads" && find_ignoring_case(named_events_, "mem-loads-aux") != nullptr) {
      Encoding leader;
      TermReader(source_, pmu_, event_, leader).read("mem-loads-aux");
      encoding_.led_by = leader.config;
    }
  }

  void read_term(std::string_view term) {
    if (trim(term).empty()) return;
    const size_t equals = term.find('=');
    const std::string key = to_lower(trim(term.substr(0, equals)));
    const std::string_view text = equals == std::string_view::npos ? "1" : trim(term.substr(equals + 1));
    unanswered_.erase(key);
    if (key == "name") {
      event_.name = text;
    } else if (text == "?") {
      unanswered_.insert(key);
    } else {
      set_field(key, text);
    }
  }

  void set_field(const std::string& key, std::string_view text) {
    const std::string* format_file = find_ignoring_case(formats_, key);
    if (format_file == nullptr && config_field(key, encoding_) == nullptr) reject_term(key);
    const std::optional<uint64_t> value = parse_unsigned(text);
    if (!value) {
      throw Error(fmt::format("the term '{}' cannot be '{}'", key, text), "give a number such as 12 or 0xc4");
    }
    const std::string format = format_file != nullptr
                                   ? source_.read_line(fmt::format("{}/format/{}", pmu_folder(pmu_), *format_file))
                                   : key + ":0-63";
    if (!deposit_field(format, *value, encoding_)) {
      throw Error(fmt::format("{} is too large for the term '{}' of {}", text, key, pmu_.name),
                  "it must fit in " + format);
    }
  }

  [[noreturn]] void reject_term(const std::string& key) const {
    if (key == "period" || key == "freq") {
      throw Error(fmt::format("'{}' is not a part of an event's name", key), "give the period with -c");
    }
    std::vector<std::string> names = formats_;
    names.insert(names.end(), named_events_.begin(), named_events_.end());
    throw Error(fmt::format("the PMU {} has no term or event '{}'", pmu_.name, key),
                suggest(key, names, "its terms are: " + (formats_.empty() ? "config" : join(formats_, ", "))));
  }

  const host::Source& source_;
  const host::Pmu& pmu_;
  Event& event_;
  Encoding& encoding_;
  std::vector<std::string> formats_;
  std::vector<std::string> named_events_;
  std::set<std::string> unanswered_;
};

}  // namespace

bool deposit_field(std::string_view format, uint64_t value, Encoding& encoding) {
  const auto not_understood = [&] { return Error(fmt::format("cannot use a PMU term with the format '{}'", format)); };
  const size_t colon = format.find(':');
  uint64_t* field = config_field(format.substr(0, colon), encoding);
  if (field == nullptr || colon == std::string_view::npos) throw not_understood();
  // Bit ranges are written as lists of CPUs are, and are filled from the lowest bit up.
  const std::optional<std::vector<int>> bits = parse_cpu_list(format.substr(colon + 1));
  if (!bits || bits->empty() || bits->back() > 63) throw not_understood();
  for (const int bit : *bits) {
    *field = (*field & ~(uint64_t{1} << bit)) | (value & 1) << bit;
    value >>= 1;
  }
  return value == 0;
}

SysfsEvents::SysfsEvents(const host::Source& source) : source_(source), pmus_(host::read_pmus(source)) {}

std::vector<host::Pmu> SysfsEvents::core_pmus() const {
  std::vector<host::Pmu> cores = pmus_;
  std::erase_if(cores, [](const host::Pmu& pmu) { return !pmu.is_core; });
  return cores;
}

const host::Pmu* SysfsEvents::pmu_of_type(uint32_t type) const {
  const auto found = std::ranges::find(pmus_, type, &host::Pmu::type);
  return found == pmus_.end() ? nullptr : &*found;
}

Encoding SysfsEvents::blank_encoding(const host::Pmu& pmu) const {
  Encoding encoding{.type = pmu.type, .pmu = pmu.name};
  if (pmu.is_core) {
    encoding.cpus = pmu.cpus;
    return encoding;
  }
  encoding.unfiltered = encoding.kernel = true;
  encoding.samples_memory = pmu.name == "ibs_op";
  encoding.cpus = parse_cpu_list(source_.read_line(pmu_folder(pmu) + "/cpumask")).value_or(std::vector<int>{});
  encoding.per_cpu_only = !encoding.cpus.empty();
  return encoding;
}

std::vector<const host::Pmu*> SysfsEvents::family(std::string_view name) const {
  const std::string wanted = to_lower(name);
  std::vector<const host::Pmu*> members;
  for (const host::Pmu& pmu : pmus_) {
    const std::string full = to_lower(pmu.name);
    if (full == wanted) return {&pmu};
    if (family_name(full) == wanted || family_name(full) == "uncore_" + wanted) members.push_back(&pmu);
  }
  return members;
}

Event SysfsEvents::encode(const std::vector<const host::Pmu*>& pmus, std::string_view terms) const {
  Event event;
  for (const host::Pmu* pmu : pmus) {
    Encoding encoding = blank_encoding(*pmu);
    TermReader(source_, *pmu, event, encoding).read(terms);
    event.encodings.push_back(std::move(encoding));
  }
  return event;
}

Event SysfsEvents::parse(std::string_view text) const {
  const std::vector<std::string_view> parts = split(text, '/');
  if (parts.size() != 3 || !parts[2].empty()) {
    throw Error(fmt::format("the event '{}' is malformed", text),
                "write pmu/term=value,.../, and after that only the modifiers u, k, p, P and D");
  }
  const std::vector<const host::Pmu*> pmus = family(parts[0]);
  if (!pmus.empty()) return encode(pmus, parts[1]);
  if (to_lower(parts[0]).starts_with("cpu") && core_pmus().empty()) {
    return {.why_no_encoding = "this machine has no core PMU"};
  }
  std::vector<std::string> names;
  names.reserve(pmus_.size());
  for (const host::Pmu& pmu : pmus_) names.push_back(pmu.name);
  throw Error(fmt::format("this machine has no PMU named '{}'", parts[0]),
              suggest(parts[0], names, "it has: " + join(names, ", ")));
}

std::optional<Event> SysfsEvents::find(std::string_view name) const {
  std::vector<const host::Pmu*> owners;
  for (const host::Pmu& pmu : pmus_) {
    if (find_ignoring_case(event_files(source_, pmu), name) != nullptr) owners.push_back(&pmu);
  }
  if (owners.empty()) return std::nullopt;
  const bool of_cores = std::ranges::any_of(owners, &host::Pmu::is_core);
  const std::string_view first_family = family_name(owners.front()->name);
  std::erase_if(owners, [&](const host::Pmu* pmu) {
    if (of_cores) return !pmu->is_core;
    if (family_name(pmu->name) == first_family) return false;
    throw Error(fmt::format("both {} and {} have an event '{}'", first_family, family_name(pmu->name), name),
                fmt::format("name the PMU, as in {}/{}/", first_family, name));
  });
  return encode(owners, name);
}

std::vector<Listing> SysfsEvents::list() const {
  std::vector<Listing> all;
  std::set<std::string> seen;
  for (const host::Pmu& pmu : pmus_) {
    const std::string_view shown = pmu.is_core ? std::string_view(pmu.name) : family_name(pmu.name);
    for (const std::string& file : event_files(source_, pmu)) {
      std::string name = fmt::format("{}/{}/", shown, file);
      const std::string terms = source_.read_line(fmt::format("{}/events/{}", pmu_folder(pmu), file));
      if (seen.insert(name).second) all.push_back({name, "sysfs", terms, terms.find('?') != std::string::npos});
    }
  }
  return all;
}

}  // namespace tally::events
