#include "report/web/routes.h"

#include <fcntl.h>

#include <algorithm>
#include <list>
#include <mutex>

#include "core/error.h"
#include "core/escape.h"
#include "core/files.h"
#include "core/json.h"
#include "core/text.h"
#include "core/version.h"
#include "embedded/viewer_page.h"
#include "report/annotate/binaries.h"
#include "report/diff/diff.h"
#include "report/diff/trace_snapshot.h"
#include "report/web/profile_document.h"

namespace tally::web {
namespace {

constexpr size_t open_file_limit = 4;
constexpr size_t diff_row_limit = 10'000;

// What the code browser and the inspector keep of a file between requests.
struct OpenFile {
  LibraryFile file;
  std::optional<std::vector<trace::Module>> modules;
  std::unique_ptr<annotate::Annotator> annotator;
  std::pair<std::string, std::string> inspected;  // a path and its version
  std::unique_ptr<annotate::Inspector> inspector;
};

struct InspectedFile {
  std::string path;
  bool is_rebuilt = false;  // since the trace that names it was recorded
};

// Copying a trace changes its file's date, so the one in its header comes first.
uint64_t recording_date(const LibraryFile& file) {
  try {
    const uint64_t date = file.kind == FileKind::trace ? trace::Reader(file.path).catalog().header.start_date : 0;
    return date != 0 ? date : file.modified;
  } catch (const Error&) {
    return file.modified;
  }
}

class ViewerRoutes {
 public:
  ViewerRoutes(Library library, ViewerOptions options) : library_(std::move(library)), options_(std::move(options)) {}

  Response files(const Request& /*request*/) {
    std::vector<LibraryFile> files = library_.list();
    const std::scoped_lock lock(listed_mutex_);
    for (LibraryFile& file : files) {
      LibraryFile& known = listed_[file.path];
      file.recorded = known.version == file.version ? known.recorded : recording_date(file);
      known = file;
    }
    // Named files keep their order, as for `tally diff OLD NEW`. A folder has none of its own.
    if (options_.can_record) std::ranges::stable_sort(files, {}, &LibraryFile::recorded);
    return json_response(describe_files(files, options_.can_record));
  }

  Response profile(const Request& request) {
    const LibraryFile file = find_trace(request.parameter("file"));
    trace::Reader reader(file.path);
    return {.type = "application/octet-stream",
            .body = profile_document(reader, report::collect(reader)),
            .version = file.version};
  }

  Response download(const Request& request) { return download_response(find_trace(request.parameter("file")).path); }

  Response diff(const Request& request) {
    const auto snapshot = [&](const char* parameter) {
      trace::Reader reader(find_trace(request.parameter(parameter)).path);
      return report::diff::snapshot_of_trace(reader);
    };
    const report::diff::Rules rules{.force = request.find("force") == "1"};
    return json_response(to_json(compare(snapshot("base"), snapshot("file"), rules), diff_row_limit));
  }

  Response listing(const Request& request) {
    const std::scoped_lock lock(mutex_);
    OpenFile& open = open_file(find_trace(request.parameter("file")));
    const std::string module = request.find("module").value_or("");
    const std::string path = module.empty() ? module : find_module(open, module).path;
    return json_response(annotator_of(open).annotate(request.parameter("name"), path));
  }

  Response code(const Request& request) {
    std::vector<uint64_t> functions;
    for (const std::string_view word : split(request.parameter("functions"), ',')) {
      const std::optional<uint64_t> number = parse_unsigned(word, 10);
      if (!number) throw Error(fmt::format("\"{}\" is not the number of a function", word));
      functions.push_back(*number);
    }
    const std::scoped_lock lock(mutex_);
    OpenFile& open = open_file(find_trace(request.parameter("file")));
    // The numbers may be those of an earlier trace of this name.
    const bool is_stale = request.parameter("version") != open.file.version;
    Response response = json_response(is_stale ? Json::object() : annotator_of(open).code(functions));
    response.version = open.file.version;
    return response;
  }

  Response binary(const Request& request) {
    const std::scoped_lock lock(mutex_);
    const InspectedFile file = inspected_file(open_file(library_.find(request.parameter("file"))), request);
    return json_response({{"version", file_version(file.path)}, {"isRebuilt", file.is_rebuilt}});
  }

  Response inspect(const Request& request) {
    const std::scoped_lock lock(mutex_);
    OpenFile& open = open_file(library_.find(request.parameter("file")));
    const std::string path = inspected_file(open, request).path;
    if (std::pair wanted(path, file_version(path)); open.inspected != wanted) {
      open.inspector = std::make_unique<annotate::Inspector>(path, options_.listing);
      open.inspected = std::move(wanted);
    }
    const std::optional<std::string> name = request.find("name");
    return json_response(name ? open.inspector->show(*name) : open.inspector->symbols());
  }

 private:
  annotate::Annotator& annotator_of(OpenFile& open) const {
    if (!open.annotator) {
      open.annotator = std::make_unique<annotate::Annotator>(open.file.path, options_.listing, options_.binaries);
    }
    return *open.annotator;
  }

  // For a module of a trace, the build that was recorded if it is still to be had.
  InspectedFile inspected_file(OpenFile& open, const Request& request) const {
    if (open.file.kind == FileKind::elf) return {open.file.path};
    const trace::Module& traced = find_module(open, request.parameter("module"));
    const annotate::FoundBinary found = annotate::find_binary(traced, options_.binaries);
    return found.module ? InspectedFile{found.module->path()} : InspectedFile{traced.path, true};
  }

  LibraryFile find_trace(const std::string& name) const {
    LibraryFile file = library_.find(name);
    if (file.kind != FileKind::trace) throw Error(fmt::format("{} is not a trace", name), "inspect it instead");
    return file;
  }

  OpenFile& open_file(const LibraryFile& file) {
    const auto found = std::ranges::find_if(
        open_, [&](const OpenFile& open) { return open.file.path == file.path && open.file.version == file.version; });
    if (found == open_.end()) {
      open_.push_front({file});
    } else {
      open_.splice(open_.begin(), open_, found);
    }
    if (open_.size() > open_file_limit) open_.pop_back();
    return open_.front();
  }

  // A request can only choose among the trace's own modules. A path that is not UTF-8 reaches the page in two forms.
  static const trace::Module& find_module(OpenFile& open, const std::string& wanted) {
    if (!open.modules) {
      trace::Reader reader(open.file.path);
      trace::Visitor ignores_figures;
      reader.read(ignores_figures);
      open.modules = reader.catalog().modules;
    }
    for (const trace::Module& module : *open.modules) {
      if (printable(module.path) == wanted || dump_json(module.path) == dump_json(wanted)) return module;
    }
    throw Error(fmt::format("{} has no module \"{}\"", open.file.name, wanted),
                "give the whole path of one of the trace's modules", ENOENT);
  }

  const Library library_;
  const ViewerOptions options_;
  std::mutex mutex_;
  std::list<OpenFile> open_;  // the one last used comes first
  std::mutex listed_mutex_;
  std::map<std::string, LibraryFile> listed_;  // by path, so that each header is read once
};

}  // namespace

Json describe_files(const std::vector<LibraryFile>& files, bool can_record) {
  Json list = Json::array();
  for (const LibraryFile& file : files) {
    list.push_back({{"name", file.name},
                    {"kind", file.kind == FileKind::elf ? "elf" : "trace"},
                    {"size", file.size},
                    {"modified", static_cast<double>(file.modified) / 1e9},
                    {"recorded", static_cast<double>(file.recorded) / 1e9},
                    {"version", file.version}});
  }
  return {{"schema", 1}, {"version", version()}, {"can_record", can_record}, {"files", std::move(list)}};
}

Response download_response(const std::string& path) {
  return {.type = "application/octet-stream",
          .file = open_file(path, O_RDONLY),
          .download_name = printable(base_name(path))};
}

void add_viewer_routes(Server& server, Library library, ViewerOptions options) {
  server.get("/", [](const Request&) {
    return Response{200, "text/html; charset=utf-8", std::string(embedded::viewer_page())};
  });
  const auto routes = std::make_shared<ViewerRoutes>(std::move(library), std::move(options));
  server.get("/api/files", std::bind_front(&ViewerRoutes::files, routes));
  server.get("/api/profile", std::bind_front(&ViewerRoutes::profile, routes));
  server.get("/api/download", std::bind_front(&ViewerRoutes::download, routes));
  server.get("/api/diff", std::bind_front(&ViewerRoutes::diff, routes));
  server.get("/api/annotate", std::bind_front(&ViewerRoutes::listing, routes));
  server.get("/api/code", std::bind_front(&ViewerRoutes::code, routes));
  server.get("/api/binary", std::bind_front(&ViewerRoutes::binary, routes));
  server.get("/api/inspect", std::bind_front(&ViewerRoutes::inspect, routes));
}

}  // namespace tally::web
