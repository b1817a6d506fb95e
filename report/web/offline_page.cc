#include "report/web/offline_page.h"

#include <zlib.h>

#include <algorithm>
#include <set>

#include "core/error.h"
#include "core/escape.h"
#include "core/files.h"
#include "core/json.h"
#include "core/symbols/paths.h"
#include "embedded/viewer_page.h"
#include "report/annotate/traced_functions.h"
#include "report/model/tables.h"
#include "report/web/profile_document.h"
#include "report/web/routes.h"

namespace tally::web {
namespace {

constexpr std::string_view documents_marker = "<!-- documents -->";
constexpr size_t listings_by_self = 50;
constexpr size_t listings_by_total = 25;
// Its base 64 must fit in one of a browser's strings.
constexpr size_t compressed_limit = 350'000'000;

std::string zlib_compressed(std::string_view data) {
  uLongf size = compressBound(data.size());
  std::string packed(size, '\0');
  const int level = 1;
  if (compress2(reinterpret_cast<Bytef*>(packed.data()), &size, as_bytes(data).data(), data.size(), level) != Z_OK) {
    throw Error("cannot compress the page's data: out of memory");
  }
  packed.resize(size);
  return packed;
}

std::string to_base64(std::string_view data) {
  constexpr std::string_view alphabet = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string text;
  text.reserve((data.size() + 2) / 3 * 4);
  for (size_t i = 0; i < data.size(); i += 3) {
    const Bytes group = as_bytes(data.substr(i, 3));
    uint32_t bits = 0;
    for (size_t j = 0; j < group.size(); ++j) bits |= uint32_t{group[j]} << (16 - 8 * j);
    for (size_t j = 0; j < 4; ++j) text += j <= group.size() ? alphabet[(bits >> (18 - 6 * j)) & 63] : '=';
  }
  return text;
}

// In base 64, no name in the data can end the element.
std::string document_element(std::string_view name, std::string_view data) {
  const std::string packed = zlib_compressed(data);
  if (packed.size() > compressed_limit) {
    throw Error("the page would be too large for a browser",
                "export one event, thread or time range, or use `tally view`");
  }
  return fmt::format("<script type=\"application/octet-stream\" id=\"document-{}\">{}</script>\n", name,
                     to_base64(packed));
}

// The numbers of all the copies of the costliest functions.
std::vector<uint64_t> costliest_functions(const report::Profile& profile) {
  const report::CallTree tree(profile, {.inline_frames = false});
  std::set<std::pair<trace::ModuleId, std::string_view>> wanted;
  for (const auto& [order, count] :
       {std::pair(report::SortOrder::self, listings_by_self), std::pair(report::SortOrder::total, listings_by_total)}) {
    const std::vector<report::TableRow> rows = report::leaf_table(tree, order);
    for (const report::TableRow& each : std::span(rows).first(std::min(count, rows.size()))) {
      const report::Label& label = tree.labels()[each.label];
      if (label.is_code()) wanted.emplace(label.module, label.name);
    }
  }
  const annotate::TracedFunctions functions(*profile.catalog);
  std::vector<uint64_t> numbers;
  for (uint64_t number = 0; const annotate::TracedFunction& function : functions.all()) {
    if (wanted.contains({function.module, function.name})) numbers.push_back(number);
    ++number;
  }
  return numbers;
}

std::set<std::string> source_folders_of(const Json& listings) {
  std::set<std::string> folders;
  for (const Json& listing : listings) {
    for (const Json& source : listing["sources"]) {
      if (!source["found"].is_null()) folders.emplace(symbols::folder_of(symbols::real_path(source["found"])));
    }
  }
  return folders;
}

Json opening_filters(const PageOptions& options) {
  Json filters = Json::array();
  for (const report::Filter& filter : options.shaping.filters) {
    const std::string kind(to_string(filter.kind));
    filters.push_back(takes_pattern(filter.kind) ? kind + ":" + printable(filter.pattern) : kind);
  }
  if (options.minimum_percent) filters.push_back(fmt::format("min-percent:{}", *options.minimum_percent));
  return filters;
}

}  // namespace

OfflinePage offline_page(trace::Reader& reader, const report::Profile& profile, const PageOptions& options) {
  if (!options.shaping.filters.empty()) {
    // A filter that matches nothing is an error here, as for any other format.
    report::Labels labels(reader.catalog());
    report::shape_paths(profile, options.shaping, labels);
  }
  Json files = describe_files({{printable(base_name(reader.path()))}}, false);
  files["filters"] = opening_filters(options);
  const Json code =
      options.with_code
          ? annotate::Annotator(reader.path(), options.listing, options.binaries).code(costliest_functions(profile))
          : Json::object();

  std::string page(embedded::viewer_page());
  page.replace(page.rfind(documents_marker), documents_marker.size(),
               document_element("files", dump_json(files, -1)) +
                   document_element("profile", profile_document(reader, profile, options.shaping.inline_frames)) +
                   document_element("code", dump_json(code, -1)));
  return {std::move(page), source_folders_of(code)};
}

}  // namespace tally::web
