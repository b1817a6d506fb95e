#pragma once

#include "cli/command.h"
#include "report/annotate/annotate.h"
#include "report/annotate/text.h"

namespace tally::cli {

// The options that `tally annotate` and `tally inspect` share.
class ListingFlags {
 public:
  void declare(Options& options);

  annotate::ListingOptions listing() const { return {source_map_, syntax_ == "intel"}; }
  annotate::TextOptions text() const;
  // Writes a document in the chosen format, to the chosen place.
  template <typename Document>
  void write(const Document& document, const annotate::TextOptions& options) const {
    emit(format_ == "json" ? annotate::to_json_text(document) : annotate::to_text(document, options));
  }

 private:
  void emit(std::string_view text) const;

  std::vector<annotate::SourceMapping> source_map_;
  std::string format_ = "text";
  std::string output_ = "-";
  std::string view_ = "mixed";
  std::string addresses_ = "raw";
  std::string syntax_ = "att";
  std::string hints_ = "hot";
  bool bytes_ = false;
};

}  // namespace tally::cli
