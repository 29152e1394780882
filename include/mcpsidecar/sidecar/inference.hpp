#pragma once

#include <optional>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/spec/broker_config.hpp"

namespace mcpsidecar::sidecar {

// Used to estimate tokens when a provider reports no usage. Real text has about four bytes per token, so the
// estimate errs high.
inline constexpr size_t kBytesPerToken = 3;

// The body of a request to a model API.
class Inference {
 public:
  // The limit on a body's parsed_size(). A larger body is treated as not being JSON.
  static constexpr Bytes kMaxParsed = 48 * kMiB;

  // `text` must outlive this object.
  explicit Inference(std::string_view text);

  [[nodiscard]] bool is_json() const { return body_.is_object(); }
  [[nodiscard]] const Json& body() const { return body_; }
  [[nodiscard]] std::string model() const { return text_member(body_, "model"); }
  [[nodiscard]] bool streams() const { return member(body_, "stream") == true; }
  // A background request is answered before the work is done, so its reply can't report the usage.
  [[nodiscard]] bool runs_in_background() const { return member(body_, "background") == true && !streams(); }

  // Whether a body that names no model must still match `allowed_models`.
  enum class Model : std::uint8_t { kRequired, kOptional };
  // Throws a Refusal for what `rules` don't allow.
  void check(const spec::ModelRules& rules, Model model_is = Model::kRequired);

  // Token counts, valid after check(): an estimate of the input, the request's limit on the output, and the
  // most that the call is likely to use in all.
  [[nodiscard]] std::uint64_t input_guess() const;
  [[nodiscard]] std::optional<std::uint64_t> max_output() const;
  [[nodiscard]] std::uint64_t worst_case() const;

  // Returns the body with stream_options.include_usage set, and the rest unchanged byte for byte. nullopt if
  // the option is already set.
  [[nodiscard]] std::optional<std::string> asking_for_usage() const;

 private:
  void check_model(const std::string& name, const spec::ModelRules& rules);
  void check_tool(const Json& tool, const spec::ModelRules& rules);
  void check_plugins(const Json& plugins, const spec::ModelRules& rules);
  void use_provider_tool(const std::string& type, const spec::ModelRules& rules);
  void check_text(const Json& parent, const std::string& parent_key, const std::string& key,
                  const spec::ModelRules& rules);
  void walk(const Json& value, const std::string& key, const spec::ModelRules& rules);

  std::string_view text_;
  Json body_;
  // Inline images and files cost far fewer tokens than their size suggests.
  size_t media_bytes_ = 0;
  size_t media_count_ = 0;
  // Whether the provider adds input that isn't in the request.
  bool open_ended_ = false;
};

}  // namespace mcpsidecar::sidecar
