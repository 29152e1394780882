#include "mcpsidecar/record/actions.hpp"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::record {
namespace {

// In characters, for each end.
constexpr size_t kSent = 32768;
constexpr size_t kKept = 2048;

std::string both_ends(std::string_view text, size_t each) {
  constexpr std::string_view kCut = "\n[... cut ...]\n";
  const size_t length = text_length(text);
  if (length <= (2 * each) + kCut.size()) return std::string(text);
  return fmt::format("{}{}{}", text_prefix(text, each), kCut,
                     text.substr(text_prefix(text, length - each).size()));
}

}  // namespace

void set_action_text(Json& fields, const std::string& name, std::string_view text) {
  fields[name] = both_ends(text, kSent);
  fields[name + "_length"] = text_length(text);
}

void shorten_action_texts(Json& fields) {
  for (const char* name : {"arguments", "subject", "result"}) {
    if (fields.contains(name)) fields[name] = both_ends(text_member(fields, name), kKept);
  }
}

std::string action_outcome(const Json& action) {
  if (const Json& code = member(action, "exit_code"); code.is_number()) return "exit " + to_text(code);
  if (member(action, "error_type") == "Unfinished") return "no result";
  return member(action, "success") == true ? "done" : "error";
}

}  // namespace mcpsidecar::record
