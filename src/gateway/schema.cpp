#include "mcpsidecar/gateway/schema.hpp"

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
};

Schema::Schema(const Json& schema) : parsed_(std::make_shared<Parsed>()) {
  valijson::SchemaParser().populateSchema(NlohmannJsonAdapter(schema), parsed_->schema);
}

std::optional<std::string> Schema::objection(const Json& value) const {
  valijson::ValidationResults results;
  if (valijson::Validator().validate(parsed_->schema, NlohmannJsonAdapter(value), &results))
    return std::nullopt;
  valijson::ValidationResults::Error first;
  results.popError(first);
  std::string where;
  // The first step of the path is "<root>".
  for (size_t i = 1; i < first.context.size(); ++i) where += first.context[i];
  return std::string(text_prefix(where.empty() ? first.description : where + ": " + first.description, 300));
}

}  // namespace mcpsidecar::gateway
