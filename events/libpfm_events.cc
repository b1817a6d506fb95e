#include "events/libpfm_events.h"

#include <perfmon/pfmlib_perf_event.h>

#include <algorithm>
#include <cstdlib>

#include "core/error.h"
#include "core/suggest.h"
#include "core/text.h"

namespace tally::events::libpfm {
namespace {

std::vector<pfm_pmu_info_t> load_models() {
  // The library reads this switch only here. It is put back, so that the measured program's environment is the user's.
  constexpr const char* encode_inactive = "LIBPFM_ENCODE_INACTIVE";
  const bool was_set = std::getenv(encode_inactive) != nullptr;
  ::setenv(encode_inactive, "1", 0);
  const int status = ::pfm_initialize();
  if (!was_set) ::unsetenv(encode_inactive);

  std::vector<pfm_pmu_info_t> models;
  for (int id = PFM_PMU_NONE; status == PFM_SUCCESS && id < PFM_PMU_MAX; ++id) {
    pfm_pmu_info_t info{.size = sizeof info};
    // The kernel's generic names are a model too, but we have those already.
    if (::pfm_get_pmu_info(static_cast<pfm_pmu_t>(id), &info) == PFM_SUCCESS && info.type != PFM_PMU_TYPE_OS_GENERIC) {
      models.push_back(info);
    }
  }
  return models;
}

const std::vector<pfm_pmu_info_t>& all_models() {
  static const std::vector<pfm_pmu_info_t> models = load_models();
  return models;
}

const pfm_pmu_info_t* find_model(std::string_view name) {
  const std::string wanted = to_lower(name);
  const auto found = std::ranges::find_if(all_models(), [&](const auto& model) { return wanted == model.name; });
  return found == all_models().end() ? nullptr : &*found;
}

std::optional<pfm_event_info_t> event_info(int index) {
  pfm_event_info_t info{.size = sizeof info};
  if (::pfm_get_event_info(index, PFM_OS_NONE, &info) != PFM_SUCCESS) return std::nullopt;
  return info;
}

std::vector<pfm_event_attr_info_t> unit_masks(const pfm_event_info_t& event) {
  std::vector<pfm_event_attr_info_t> masks;
  for (int i = 0; i < event.nattrs; ++i) {
    pfm_event_attr_info_t info{.size = sizeof info};
    if (::pfm_get_event_attr_info(event.idx, i, PFM_OS_NONE, &info) == PFM_SUCCESS && info.type == PFM_ATTR_UMASK) {
      masks.push_back(info);
    }
  }
  return masks;
}

[[noreturn]] void reject_name(std::string_view model, std::string_view name, int status) {
  const std::string_view event = name.substr(0, name.find_first_of(":."));
  std::vector<std::string> names;
  if (const auto info = event_info(::pfm_find_event(fmt::format("{}::{}", model, event).c_str()))) {
    for (const auto& mask : unit_masks(*info)) names.push_back(fmt::format("{}:{}", info->name, mask.name));
  }
  throw Error(fmt::format("libpfm4 cannot encode '{}' for {}: {}", name, model, ::pfm_strerror(status)),
              suggest(name, names, fmt::format("'tally events {}' lists its unit masks", event)));
}

}  // namespace

std::vector<std::string> detected_models() {
  std::vector<std::string> names;
  for (const bool cores : {true, false}) {
    for (const pfm_pmu_info_t& model : all_models()) {
      if (model.is_present && (model.type == PFM_PMU_TYPE_CORE) == cores) names.emplace_back(model.name);
    }
  }
  return names;
}

bool has_model(std::string_view model) { return find_model(model) != nullptr; }

std::optional<Match> encode(std::string_view model, std::string_view name) {
  const pfm_pmu_info_t* info = find_model(model);
  if (info == nullptr) return std::nullopt;
  perf_event_attr attr{};
  attr.size = sizeof attr;
  pfm_perf_encode_arg_t argument{.attr = &attr, .size = sizeof argument};
  const std::string full_name = fmt::format("{}::{}", info->name, name);
  const int status = ::pfm_get_os_event_encoding(full_name.c_str(), PFM_PLM3, PFM_OS_PERF_EVENT, &argument);
  if (status == PFM_ERR_NOTFOUND) return std::nullopt;
  if (status != PFM_SUCCESS) reject_name(info->name, name, status);
  return Match{{.type = attr.type,
                .config = attr.config,
                .config1 = attr.config1,
                .config2 = attr.config2,
                .user = !attr.exclude_user,
                .kernel = !attr.exclude_kernel},
               info->type == PFM_PMU_TYPE_CORE};
}

std::vector<Listing> list(std::string_view model) {
  const pfm_pmu_info_t* info = find_model(model);
  std::vector<Listing> all;
  for (int index = info != nullptr ? info->first_event : -1; index >= 0; index = ::pfm_get_event_next(index)) {
    const std::optional<pfm_event_info_t> event = event_info(index);
    if (!event) continue;
    const std::vector<pfm_event_attr_info_t> masks = unit_masks(*event);
    if (masks.empty()) all.push_back({event->name, "libpfm4", event->desc});
    for (const auto& mask : masks) all.push_back({fmt::format("{}:{}", event->name, mask.name), "libpfm4", mask.desc});
  }
  return all;
}

}  // namespace tally::events::libpfm
