#include "mcpsidecar/serve/requests.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "mcpsidecar/crypto/hash.hpp"
#include "mcpsidecar/serve/responses.hpp"
#include "mcpsidecar/serve/values.hpp"

namespace mcpsidecar::serve {
namespace {

RequestError bad_request(std::string message) { return {400, "bad_request", std::move(message)}; }

session::Labels as_labels(const Json& value) {
  session::Labels labels = as_table(value);
  const auto fits = [](const auto& label) {
    return is_word(label.first, "-_./") && label.first.size() <= 64 && label.second.size() <= 256;
  };
  if (labels.size() > 32 || !std::ranges::all_of(labels, fits))
    throw Error(
        "there may be 32, each with a name of up to 64 letters, digits and -_./ and a value of up to "
        "256 bytes");
  return labels;
}

Strings as_rule_list(const Json& value) {
  Strings entries = as_list(value);
  if (entries.size() > 256) throw Error("there may be 256 entries");
  return entries;
}

Strings as_argv(const Json& value) {
  if (value.is_string()) return {"sh", "-c", value};
  if (!value.is_array()) throw Error("expected a list of words, or a line for the shell");
  Strings argv;
  std::transform(value.begin(), value.end(), std::back_inserter(argv), as_string);
  return argv;
}

}  // namespace

void read_members(const Json& body, const MemberReaders& readers) {
  for (const auto& [key, value] : body.items()) {
    const auto reader = readers.find(key);
    if (reader == readers.end()) {
      Strings known;
      for (const auto& [name, unused] : readers) known.push_back(name);
      throw bad_request(
          fmt::format("unknown member {}; {}", to_text(text_prefix(key, 80)), suggest(key, known)));
    }
    try {
      if (!value.is_null()) reader->second(value);
    } catch (const RequestError&) {
      throw;
    } catch (const Error& error) {
      throw bad_request(fmt::format("`{}`: {}", key, error.cause()));
    }
  }
}

std::map<std::string, std::string> as_table(const Json& value) {
  if (!value.is_object()) throw Error("expected an object of text");
  std::map<std::string, std::string> table;
  for (const auto& [name, text] : value.items()) table[name] = as_string(text);
  return table;
}

Json json_body(std::string_view text) {
  if (parsed_size(text) > 4 * kMaxJsonBody)
    throw RequestError(413, "too_large", "the body has too many values");
  auto body = trim(text).empty() ? std::make_optional(Json::object()) : parse_json(text, 16);
  if (!body || !body->is_object())
    throw RequestError(400, "bad_json", "the body must be a JSON object in UTF-8, nested at most 16 deep");
  return std::move(*body);
}

Json posted_json(const http::Request& request) {
  if (request.method != "POST") throw wrong_method("POST");
  return json_body(request.whole_body(kMaxJsonBody));
}

void narrow_egress(policy::SessionLimits& limits, const Strings& domains, const Strings& addresses) {
  policy::SessionEgress& egress = limits.egress;
  egress = {.denied_domains = egress.denied_domains};
  try {
    std::ranges::transform(domains, std::back_inserter(egress.allowed_domains), spec::HostRule::parse);
    std::ranges::transform(addresses, std::back_inserter(egress.allowed_addresses), spec::AddressRule::parse);
  } catch (const Error& error) {
    throw bad_request(error.what());
  }
  limits.network = !egress.allows_nothing();
}

session::Terms read_session_request(const Json& body, const policy::SessionLimits& defaults) {
  session::Terms request{.limits = defaults};
  policy::SessionLimits& limits = request.limits;
  std::optional<Milliseconds> timeout;
  std::optional<Milliseconds> max_timeout;
  std::optional<Strings> domains;
  std::optional<Strings> addresses;
  const auto image = [&](const Json& v) { request.image = as_string(v); };
  const auto on_timeout = [&](const Json& v) {
    if (v != "end" && v != "pause") throw Error(R"(expected "end" or "pause")");
    request.pauses_at_timeout = v == "pause";
  };
  const auto denied = [&](const Json& v) {
    std::ranges::transform(as_rule_list(v), std::back_inserter(limits.egress.denied_domains),
                           spec::HostRule::parse);
  };
  read_members(body, {{"image", image},
                      {"template", image},
                      {"snapshot", [&](const Json& v) { request.snapshot = as_string(v); }},
                      {"labels", [&](const Json& v) { request.labels = as_labels(v); }},
                      {"env", [&](const Json& v) { request.environment = as_table(v); }},
                      {"on_timeout", on_timeout},
                      {"cpus", [&](const Json& v) { limits.cpus = as_number(v, 0.01, 1024); }},
                      {"memory", [&](const Json& v) { limits.memory = as_size(v, 8 * kMiB); }},
                      {"disk", [&](const Json& v) { limits.disk = as_size(v, kMiB); }},
                      {"pids", [&](const Json& v) { limits.pids = as_count(v, 8, 1'000'000); }},
                      {"network", [&](const Json& v) { limits.network = as_boolean(v); }},
                      {"allowed_domains", [&](const Json& v) { domains = as_rule_list(v); }},
                      {"allowed_ip_addresses", [&](const Json& v) { addresses = as_rule_list(v); }},
                      {"denied_domains", denied},
                      {"timeout", [&](const Json& v) { timeout = as_duration(v); }},
                      {"max_timeout", [&](const Json& v) { max_timeout = as_duration(v); }},
                      {"idle_timeout", [&](const Json& v) { limits.idle = as_duration(v); }},
                      {"lifetime", [&](const Json& v) { limits.lifetime = as_duration(v); }}});
  // A client that states only `timeout` means it as the limit too.
  limits.max_timeout = max_timeout.value_or(timeout.value_or(limits.max_timeout));
  limits.timeout = timeout.value_or(std::min(limits.timeout, limits.max_timeout));
  const bool refuses_network = !member(body, "network").is_null() && !limits.network;
  if ((domains || addresses) && !refuses_network)
    narrow_egress(limits, domains.value_or(Strings()), addresses.value_or(Strings()));
  return request;
}

std::string read_bytes(const Json& body, const std::string& name) {
  const Json& encoded = member(body, name + "_base64");
  if (encoded.is_null()) return text_member(body, name);
  auto bytes = encoded.is_string() ? base64_decode(encoded.get<std::string>()) : std::nullopt;
  if (!bytes) throw bad_request(fmt::format("`{}_base64` is not base64", name));
  return std::move(*bytes);
}

link::TerminalSize read_terminal_size(const Json& body) {
  link::TerminalSize size{24, 80};
  if (!body.is_object()) throw bad_request("a terminal's size is an object, with `rows` and `columns`");
  const auto length = [](const Json& v) { return static_cast<std::uint16_t>(as_count(v, 1, UINT16_MAX)); };
  read_members(body, {{"rows", [&](const Json& v) { size.rows = length(v); }},
                      {"columns", [&](const Json& v) { size.columns = length(v); }}});
  return size;
}

ExecRequest read_exec_request(const Json& body, bool in_background) {
  session::Command command;
  MemberReaders readers{{"command", [&](const Json& v) { command.argv = as_argv(v); }},
                        {"env", [&](const Json& v) { command.environment = as_table(v); }},
                        {"cwd", [&](const Json& v) { command.directory = as_string(v); }},
                        {"timeout", [&](const Json& v) { command.timeout = as_duration(v); }},
                        {"stdin", as_string},
                        {"stdin_base64", as_string}};
  if (in_background) readers["terminal"] = [&](const Json& v) { command.terminal = read_terminal_size(v); };
  read_members(body, readers);
  return {std::move(command), read_bytes(body, "stdin")};
}

Query::Query(const http::Request& request, const Strings& known) : Query(request) {
  for (const auto& [name, value] : all) {
    if (std::ranges::count(known, name) == 0)
      throw bad_request(fmt::format("unknown parameter {}", to_text(text_prefix(name, 80))));
  }
}

std::string Query::text(const std::string& name) const {
  return all.contains(name) ? all.find(name)->second : "";
}

bool Query::flag(const std::string& name) const try {
  return all.contains(name) && (text(name).empty() || as_boolean(text(name)));
} catch (const Error& error) {
  throw bad_request(fmt::format("`{}`: {}", name, error.cause()));
}

std::uint64_t Query::count(const std::string& name, std::uint64_t otherwise) const {
  const auto number = all.contains(name) ? parse_unsigned(text(name)) : otherwise;
  if (!number) throw bad_request(fmt::format("`{}`: expected a whole number", name));
  return *number;
}

session::Labels read_label_filter(const http::Request& request) {
  session::Labels labels;
  for (const Query query(request, {"label"}); const auto& [name, label] : query.all) {
    if (!contains(label, "=") || !labels.emplace(split_once(label, '=')).second)
      throw bad_request("write ?label=KEY=VALUE, once for each key");
  }
  return labels;
}

bool wants_events(const http::Request& request) {
  return contains(http::header(request.headers, "accept"), "text/event-stream");
}

}  // namespace mcpsidecar::serve
