// pprof's profile.proto, gzipped. It uses only varints and length-delimited fields, so it needs no protobuf library.
#define ZLIB_CONST
#include <zlib.h>

#include <array>
#include <limits>
#include <unordered_map>

#include "core/error.h"
#include "core/escape.h"
#include "report/export/exports.h"

namespace tally::report {
namespace {

class Proto {
 public:
  Proto& varint(uint64_t value) {
    for (; value >= 0x80; value >>= 7) bytes_ += static_cast<char>(value | 0x80);
    bytes_ += static_cast<char>(value);
    return *this;
  }
  Proto& number(unsigned field, uint64_t value) { return varint(field << 3).varint(value); }
  Proto& text(unsigned field, std::string_view value) {
    varint(field << 3 | 2).varint(value.size()).bytes_ += value;
    return *this;
  }
  Proto& message(unsigned field, const Proto& value) { return text(field, value.bytes_); }

  const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

class GzipStream {
 public:
  explicit GzipStream(Output& out) : out_(out) {
    constexpr int gzip_window = 15 + 16;
    if (deflateInit2(&stream_, Z_BEST_SPEED, Z_DEFLATED, gzip_window, 8, Z_DEFAULT_STRATEGY) != Z_OK) {
      throw std::bad_alloc();
    }
  }
  GzipStream(const GzipStream&) = delete;
  GzipStream& operator=(const GzipStream&) = delete;
  ~GzipStream() { ::deflateEnd(&stream_); }

  void write(std::string_view data, int flush = Z_NO_FLUSH) {
    stream_.next_in = as_bytes(data).data();
    stream_.avail_in = static_cast<uInt>(data.size());
    do {
      stream_.next_out = buffer_.data();
      stream_.avail_out = static_cast<uInt>(buffer_.size());
      ::deflate(&stream_, flush);
      out_ << as_text(Bytes(buffer_).first(buffer_.size() - stream_.avail_out));
    } while (stream_.avail_out == 0);
  }

 private:
  Output& out_;
  z_stream stream_{};
  std::array<uint8_t, 16384> buffer_{};
};

// The fields of the Profile message. They may come in any order, so each table row is written when first needed.
enum ProfileField : unsigned {
  sample_type_field = 1,
  sample_field = 2,
  mapping_field = 3,
  location_field = 4,
  function_field = 5,
  string_field = 6,
  time_field = 9,
  duration_field = 10,
  comment_field = 13,
  default_sample_type_field = 14,
};

class PprofWriter {
 public:
  PprofWriter(Output& out, const CallTree& tree) : tree_(tree), labels_(tree.labels()), stream_(out) { string_id(""); }

  void write() {
    const Profile& profile = tree_.profile();
    for (size_t i = 0; i < profile.events.size(); ++i) {
      const EventInfo& event = profile.events[i];
      if (tree_.whole()[i].value > uint64_t{std::numeric_limits<int64_t>::max()}) {
        throw Error(fmt::format("the total of {} is too large for pprof", event.name), "use another format");
      }
      const uint64_t unit = string_id(event.unit == trace::Unit::nanoseconds ? "nanoseconds" : "count");
      emit(sample_type_field, Proto().number(1, string_id(event.name)).number(2, unit));
      emit(comment_field, string_id(describe_event(event)));
    }
    for (const std::string& warning : warnings_for(profile)) emit(comment_field, string_id("warning: " + warning));
    emit(default_sample_type_field, string_id(profile.events[0].name));
    emit(time_field, profile.catalog->header.start_date);
    emit(duration_field, profile.catalog->summary.wall_time);
    write_mappings(*profile.catalog);
    for (NodeId node = 1; node < tree_.size(); ++node) write_sample(node);
    stream_.write({}, Z_FINISH);
  }

 private:
  void emit(ProfileField field, const Proto& message) { stream_.write(Proto().message(field, message).bytes()); }
  void emit(ProfileField field, uint64_t value) { stream_.write(Proto().number(field, value).bytes()); }

  uint64_t string_id(std::string_view text) {
    const auto [entry, is_new] = strings_.try_emplace(printable(text), strings_.size());
    if (is_new) stream_.write(Proto().text(string_field, entry->first).bytes());
    return entry->second;
  }

  // Addresses are those of the module's own symbols, so each mapping starts at 0.
  void write_mappings(const trace::Catalog& catalog) {
    for (size_t id = 1; id < catalog.modules.size(); ++id) {
      Proto mapping;
      mapping.number(1, id).number(3, UINT64_MAX).number(5, string_id(catalog.modules[id].path));
      mapping.number(6, string_id(catalog.modules[id].build_id));
      // It has functions, files, lines and inline frames, so pprof need not look for the binary.
      for (const unsigned has : {7, 8, 9, 10}) mapping.number(has, 1);
      emit(mapping_field, mapping);
    }
  }

  uint64_t function_id(LabelId id) {
    const Label& label = labels_[id];
    const LabelId function = label.function != 0 && label.key != Key::line ? label.function : id;
    uint32_t& known = functions_[IntegerMap::pair(function, row(label.file))];
    if (known != 0) return known;
    known = ++function_count_;
    emit(function_field, Proto()
                             .number(1, known)
                             .number(2, string_id(labels_[function].name))
                             .number(4, string_id(labels_.file_path(id))));
    return known;
  }

  // A location is an address, with the functions inlined there and then the real one. Moves `node` past them all.
  uint64_t take_location(NodeId& node) {
    const Label& innermost = tree_.label(node);
    const NodeId first = node;
    NodeId key = root_node;
    const size_t known_keys = location_keys_.size();
    for (bool goes_on = true; goes_on;) {
      key = location_keys_.child(key, tree_[node].label);
      const bool is_inlined = tree_.label(node).key == Key::address && tree_.label(node).inlined;
      node = tree_[node].parent;
      goes_on = is_inlined && tree_.label(node).key == Key::address && tree_.label(node).address == innermost.address;
    }
    if (location_keys_.size() != known_keys) is_written_.resize(location_keys_.size());
    if (is_written_[key]) return key;
    is_written_[key] = true;
    Proto location;
    location.number(1, key).number(2, row(innermost.module)).number(3, innermost.address);
    for (NodeId line = first; line != node; line = tree_[line].parent) {
      location.message(4, Proto().number(1, function_id(tree_[line].label)).number(2, tree_.label(line).line));
    }
    emit(location_field, location);
    return key;
  }

  void write_sample(NodeId node) {
    if (is_nothing(tree_.self(node))) return;
    Proto values;
    for (const Figure& figure : tree_.self(node)) values.varint(figure.value);
    Proto locations;
    while (tree_.depth(node) > tree_.group_depth()) locations.varint(take_location(node));
    Proto sample;
    sample.message(1, locations).message(2, values);
    for (; node != root_node; node = tree_[node].parent) {
      const Label& group = tree_.label(node);
      const uint64_t key = string_id(to_string(*group.key));
      sample.message(3, Proto().number(1, key).number(2, string_id(group.name)));
    }
    emit(sample_field, sample);
  }

  const CallTree& tree_;
  const Labels& labels_;
  GzipStream stream_;
  std::unordered_map<std::string, uint64_t> strings_;
  IntegerMap functions_;
  uint32_t function_count_ = 0;
  Trie location_keys_;  // its node for the labels of a location is the location's id
  std::vector<bool> is_written_;
};

}  // namespace

void write_pprof(Output& out, const CallTree& tree) { PprofWriter(out, tree).write(); }

}  // namespace tally::report
