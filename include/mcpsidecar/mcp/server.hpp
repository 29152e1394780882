#pragma once

#include <optional>
#include <string>

#include "mcpsidecar/base/http.hpp"
#include "mcpsidecar/mcp/protocol.hpp"

namespace mcpsidecar::mcp {

// What a server offers, whatever the revision and the transport. Called from many threads.
class Service {
 public:
  virtual ~Service() = default;

  [[nodiscard]] virtual std::string name() const = 0;
  virtual Json tools() = 0;
  virtual Json resources() = 0;
  // These throw RpcError for a name that they don't have.
  virtual Json call_tool(const std::string& name, const Json& arguments) = 0;
  virtual Json read_resource(const std::string& uri) = 0;
  // Hears of a tools/call or resources/read that was turned away before it could reach the two above.
  virtual void turned_away(const std::string& /*method*/, const Json& /*params*/,
                           const std::string& /*why*/) {}
};

// What a transport knows about a message beyond its text.
struct Envelope {
  // The revision of a message that names none.
  std::string revision{kAssumedRevision};
  // Null over stdio.
  const http::Headers* headers = nullptr;
};

struct Reply {
  int http_status = 200;
  // Absent for a notification.
  std::optional<Json> message;
};

// Answers one message, or one batch, in the revision that it speaks. It keeps no session.
Reply dispatch(Service& service, std::string_view text, const Envelope& envelope);

}  // namespace mcpsidecar::mcp
