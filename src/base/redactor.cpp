#include "mcpsidecar/base/redactor.hpp"

#include <algorithm>
#include <functional>
#include <set>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/url.hpp"

namespace mcpsidecar {
namespace {

std::string replaced(std::string text, std::string_view part, std::string_view by) {
  size_t at = text.find(part);
  if (at == std::string::npos) return text;
  std::string result;
  size_t from = 0;
  for (; at != std::string::npos; at = text.find(part, from)) {
    result.append(text, from, at - from).append(by);
    from = at + part.size();
  }
  return result.append(text, from);
}

}  // namespace

Redactor::Redactor(const Strings& secrets) {
  std::set<std::string> forms;
  for (const std::string& whole : secrets) {
    // A header's value is often a scheme and a token, and a server may echo the token alone.
    for (const std::string& secret : {whole, whole.substr(whole.rfind(' ') + 1)}) {
      if (secret.size() < kShortestSecret) continue;
      const std::string quoted = to_text(secret);
      const std::string escaped = quoted.substr(1, quoted.size() - 2);
      forms.insert({secret, escaped, replaced(escaped, "/", "\\/"), percent_encoded(secret),
                    percent_encoded(secret, "/")});
    }
  }
  forms_.assign(forms.begin(), forms.end());
  std::ranges::stable_sort(forms_, std::greater(), &std::string::size);
}

std::string Redactor::text(std::string given) const {
  for (const std::string& form : forms_) given = replaced(std::move(given), form, "[REDACTED]");
  return given;
}

void Redactor::apply(Json& value) const {
  if (forms_.empty()) return;
  if (value.is_string()) value = text(std::move(value.get_ref<std::string&>()));
  if (value.is_array())
    std::ranges::for_each(value.get_ref<Json::array_t&>(), [this](Json& each) { apply(each); });
  if (!value.is_object()) return;
  Json::object_t members;
  for (auto& [key, each] : value.get_ref<Json::object_t&>()) apply(members[text(key)] = std::move(each));
  value = std::move(members);
}

std::string Redactor::piece(std::string_view bytes, std::string& held) const {
  std::string clean = text(std::move(held.append(bytes)));
  size_t keep = 0;
  for (const std::string_view form : forms_) {
    for (size_t length = std::min(form.size() - 1, clean.size()); length > keep; --length) {
      if (clean.ends_with(form.substr(0, length))) keep = length;
    }
  }
  held = clean.substr(clean.size() - keep);
  clean.resize(clean.size() - keep);
  return clean;
}

}  // namespace mcpsidecar
