#pragma once

#include "mcpsidecar/base/url.hpp"
#include "mcpsidecar/http/message.hpp"
#include "mcpsidecar/session/manager.hpp"

namespace mcpsidecar::serve {

// Parses clients' requests into the session layer's types. Each parser throws a RequestError for bad input.

inline constexpr Bytes kMaxJsonBody = 4 * kMiB;

// An empty body is an empty object.
Json json_body(std::string_view text);

// Reads a POST's body, and refuses any other method.
Json posted_json(const http::Request& request);

// Calls the reader of each member that isn't null. A misspelt limit must not pass in silence, so a member
// that has no reader is an error.
using MemberReaders = std::map<std::string, std::function<void(const Json&)>>;
void read_members(const Json& body, const MemberReaders& readers);
std::map<std::string, std::string> as_table(const Json& value);

session::Terms read_session_request(const Json& body, const policy::SessionLimits& defaults);
// Replaces both allow-lists. If nothing is left, the session has no network.
void narrow_egress(policy::SessionLimits& limits, const Strings& domains, const Strings& addresses);

struct ExecRequest {
  session::Command command;
  std::string input;
};
// Only a command in the background may have a `terminal`.
ExecRequest read_exec_request(const Json& body, bool in_background = false);
link::TerminalSize read_terminal_size(const Json& body);
// The decoded field `<name>_base64` if `body` has it, and otherwise the text of the field `<name>`.
std::string read_bytes(const Json& body, const std::string& name);

// A request's query. Its readers name the parameter in their errors.
class Query {
 public:
  explicit Query(const http::Request& request)
      : all(parse_form(std::string(split_once(request.target, '?').second))) {}
  // Refuses a parameter that is not among `known`.
  Query(const http::Request& request, const Strings& known);

  const Form all;
  // Empty if it is absent.
  [[nodiscard]] std::string text(const std::string& name) const;
  [[nodiscard]] bool flag(const std::string& name) const;
  [[nodiscard]] std::uint64_t count(const std::string& name, std::uint64_t otherwise) const;
};

// From ?label=KEY=VALUE, which may repeat.
session::Labels read_label_filter(const http::Request& request);
bool wants_events(const http::Request& request);

}  // namespace mcpsidecar::serve
