// Results as docs/schemas/pmucheck.schema.json describes them.
#pragma once

#include "core/json_field.h"
#include "virt-checks/result.h"

namespace tally::checks {

std::string format_json(const Result& result);

// Checks run in other processes, and send their answers back in the same form.
std::string encode_finding(const Finding& finding);
Finding decode_finding(std::string_view text);
std::string encode_accuracy(const Accuracy& accuracy);
Accuracy decode_accuracy(std::string_view text);

// These throw, naming the field that is wrong.
Finding read_finding(const JsonField& field);
Accuracy read_accuracy(const JsonField& field);
Verdict read_verdict(const JsonField& field);

}  // namespace tally::checks
