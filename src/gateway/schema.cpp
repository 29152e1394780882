#include "mcpsidecar/gateway/schema.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>
#include <valijson/adapters/nlohmann_json_adapter.hpp>
#include <valijson/schema.hpp>
#include <valijson/schema_parser.hpp>
#include <valijson/validator.hpp>

#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar::gateway {

using valijson::adapters::NlohmannJsonAdapter;

struct Schema::Parsed {
  valijson::Schema schema;
  std::string summary;
};

Schema::Schema(const Json& schema) : parsed_(std::make_shared<Parsed>()) {
  valijson::SchemaParser().populateSchema(NlohmannJsonAdapter(schema), parsed_->schema);
  parsed_->summary = to_text(member(schema, "properties"));
}

std::optional<std::string> Schema::objection(const Json& value) const {
  valijson::ValidationResults results;
  if (valijson::Validator().validate(parsed_->schema, NlohmannJsonAdapter(value), &results))
    return std::nullopt;
  Strings reasons;
  for (valijson::ValidationResults::Error error; reasons.size() < 3 && results.popError(error);) {
    if (error.description.starts_with("Failed to validate")) continue;
    std::string where;
    // The first step of the path is "<root>".
    for (size_t i = 1; i < error.context.size(); ++i) where += error.context[i] + " ";
    if (contains(error.description, "'additionalProperties' constraints"))
      error.description = "An argument is unknown.";
    reasons.push_back(std::string(text_prefix(where + error.description, 200)));
  }
  return fmt::format("{} It takes {}", fmt::join(reasons, " "), parsed_->summary);
}

}  // namespace mcpsidecar::gateway
