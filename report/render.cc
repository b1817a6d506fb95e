#include "report/render.h"

#include <algorithm>

#include "core/error.h"
#include "report/export/exports.h"
#include "report/web/offline_page.h"

namespace tally::report {
namespace {

constexpr double default_text_minimum = 0.5;

bool keeps_call_paths(Format format) { return format >= Format::pprof; }

// Exports keep addresses and lines where they can. An exact call path has none of its own.
Grouping grouping_for(const Request& request, trace::Content content) {
  Grouping grouping = request.grouping;
  grouping.keeps_threads = request.format > Format::callgrind;
  const bool has_addresses = content != trace::Content::exact_paths;
  if (request.format == Format::callgrind || request.view.kind == ViewKind::events) grouping.code = Key::address;
  if (request.view.kind == ViewKind::butterfly) grouping.code = grouping.code_key();
  if (request.format == Format::pprof && grouping.groups.empty()) grouping.groups = {Key::thread};
  if ((request.format == Format::pprof || request.format == Format::firefox) && has_addresses && !grouping.code) {
    grouping.code = Key::address;
  }
  return grouping;
}

Shaping shaping_for(const Request& request, const Profile& profile) {
  Shaping shaping = request.shaping;
  // Exact costs by function are those of real functions, in an export as in the views.
  const bool is_exact_export = profile.is_exact() && keeps_call_paths(request.format) && !request.grouping.code;
  if (request.format == Format::callgrind || is_exact_export) shaping.inline_frames = false;
  return shaping;
}

double minimum_for(const Request& request, const Profile& profile) {
  const bool is_long = profile.is_exact() || std::ranges::any_of(profile.events, &EventInfo::sampled);
  const bool is_limited = request.view.limit.has_value();
  return request.minimum_percent.value_or(
      request.format == Format::text && is_long && !is_limited ? default_text_minimum : 0);
}

void render_events(trace::Reader& reader, const Profile& profile, const Request& request, Output& out) {
  const std::string query = describe_query(profile.selection, request.shaping);
  const EventList list = list_events(reader, profile, request.shaping, request.view.limit.value_or(SIZE_MAX));
  if (request.format == Format::json) return write_json(out, profile, list, query);
  if (request.format == Format::csv) return write_csv(out, profile, list);
  write_heading(out, profile, list.whole, query, request.style);
  write_text(out, profile, list, request.style);
}

void render_view(const Profile& profile, const Request& request, Output& out) {
  const std::string query = describe_query(profile.selection, request.shaping);
  ViewOptions options = request.view;
  options.minimum_percent = minimum_for(request, profile);
  const View view(CallTree(profile, request.shaping), options);
  switch (request.format) {
    case Format::json: return write_json(out, view, query);
    case Format::csv: return write_csv(out, view);
    case Format::folded: return write_folded(out, view.tree());
    case Format::svg: return write_flame_graph(out, view.tree(), options.invert);
    default: break;
  }
  write_heading(out, profile, view.tree().whole(), query, request.style);
  write_text(out, view, request.style);
  const CallTree& tree = view.tree();
  for (NodeId node = 0; node < tree.size(); ++node) {
    if (tree[node].label != other_label) continue;
    out << request.style.palette(Style::dim, fmt::format("[other] joins all that is below {}%: see --min-percent.",
                                                         options.minimum_percent))
        << "\n";
    break;
  }
}

void render_export(trace::Reader& reader, const Profile& profile, const Request& request, Output& out) {
  const Shaping shaping = shaping_for(request, profile);
  if (request.format == Format::speedscope || request.format == Format::firefox) {
    const EventList list = profile.is_exact() ? list_costs(profile, shaping) : list_events(reader, profile, shaping);
    if (list.events.empty()) throw Error("there are no events to export", "check the report as text first");
    return request.format == Format::firefox ? write_firefox(out, profile, list) : write_speedscope(out, profile, list);
  }
  const CallTree tree(profile, shaping);
  if (request.format == Format::pprof) return write_pprof(out, tree);
  // Filters work on call paths, which the costs of instructions know nothing of.
  if (profile.flat || !profile.is_exact() || !shaping.filters.empty()) return write_callgrind(out, tree, nullptr);
  const Profile by_instruction = collect(reader, profile.selection, profile.grouping);
  const CallTree instructions(by_instruction, shaping);
  write_callgrind(out, tree, &instructions);
}

}  // namespace

Remarks render(trace::Reader& reader, const Request& request, Output& out) {
  const trace::Header& header = reader.catalog().header;
  if (header.events.empty()) {
    throw Error(fmt::format("{} holds no profile", reader.path()), "record it again with -e EVENT or --exact");
  }
  const Profile profile = collect(reader, request.selection, grouping_for(request, header.content),
                                  request.format == Format::callgrind ? ExactRows::paths : ExactRows::as_grouped);
  std::vector<std::string> source_folders;
  if (request.format == Format::html) {
    const web::OfflinePage page = web::offline_page(
        reader, profile,
        {request.shaping, request.minimum_percent, request.with_code, request.listing, request.binaries});
    out << page.html;
    source_folders.assign(page.source_folders.begin(), page.source_folders.end());
  } else if (keeps_call_paths(request.format)) {
    render_export(reader, profile, request, out);
  } else if (request.view.kind == ViewKind::events) {
    render_events(reader, profile, request, out);
  } else {
    render_view(profile, request, out);
  }

  std::vector<std::string> warnings =
      request.format == Format::text ? std::vector<std::string>() : warnings_for(profile);
  if ((request.format == Format::folded || request.format == Format::svg) && profile.events.size() > 1) {
    warnings.push_back(
        fmt::format("this format holds one event, so it shows {}; choose with -e", profile.events[0].name));
  }
  const bool lacks_paths = profile.flat && header.content == trace::Content::exact_paths;
  if (lacks_paths && request.format != Format::text && !request.shaping.filters.empty()) {
    warnings.emplace_back("exact costs by file, line or address have no call paths, so the filters see no callers");
  }
  return {std::move(warnings), std::move(source_folders)};
}

}  // namespace tally::report
