#include "mcpsidecar/base/error.hpp"

#include <fmt/format.h>

#include <system_error>

namespace mcpsidecar {
namespace {

std::string sentence(std::string_view operation, std::string_view subject, std::string_view cause) {
  if (operation.empty()) return subject.empty() ? std::string(cause) : fmt::format("{}: {}", subject, cause);
  return fmt::format("cannot {}{}{}: {}", operation, subject.empty() ? "" : " ", subject, cause);
}

}  // namespace

Error::Error(std::string_view operation, std::string_view subject, std::string cause, std::string hint)
    : std::runtime_error(sentence(operation, subject, cause)),
      cause_(std::move(cause)),
      hint_(std::move(hint)) {}

Error system_error(std::string_view operation, std::string_view subject, int code) {
  return {operation, subject, std::generic_category().message(code)};
}

std::string hint_of(const std::exception& error) {
  const auto* ours = dynamic_cast<const Error*>(&error);
  return ours != nullptr ? ours->hint() : std::string();
}

}  // namespace mcpsidecar
