#pragma once

#include <array>

#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar {

// Takes known secrets out of text: as they are, and with any of their characters escaped for a URL, or for
// JSON at any depth.
class Redactor {
 public:
  // A shorter value is left alone, since it would turn up in innocent text.
  static constexpr size_t kShortestSecret = 8;

  explicit Redactor(const Strings& secrets = {});

  [[nodiscard]] bool empty() const { return secrets_.empty(); }
  [[nodiscard]] std::string text(std::string_view given) const;
  void apply(Json& value) const;

  // For a stream. Holds back, in `held`, only an ending that may be the start of a secret. At the end, that
  // goes through text().
  [[nodiscard]] std::string piece(std::string_view bytes, std::string& held) const;

 private:
  // Without `held`, the text is whole.
  [[nodiscard]] std::string masked(std::string_view given, std::string* held) const;

  // Longest first, and without backslashes.
  Strings secrets_;
  // The bytes with which a spelling of one may start.
  std::array<bool, 256> starts_{};
};

}  // namespace mcpsidecar
