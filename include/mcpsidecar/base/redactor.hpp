#pragma once

#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar {

// Takes known secrets out of text: as they are, and as JSON or a URL would escape them.
class Redactor {
 public:
  // A shorter value is left alone, since it would turn up in innocent text.
  static constexpr size_t kShortestSecret = 8;

  explicit Redactor(const Strings& secrets = {});

  [[nodiscard]] std::string text(std::string given) const;
  void apply(Json& value) const;

  // For a stream. Holds back, in `held`, only an ending that may be the start of a secret.
  [[nodiscard]] std::string piece(std::string_view bytes, std::string& held) const;

 private:
  // Longest first.
  Strings forms_;
};

}  // namespace mcpsidecar
