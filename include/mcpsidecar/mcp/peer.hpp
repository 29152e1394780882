#pragma once

#include <atomic>
#include <memory>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/mcp/protocol.hpp"
#include "mcpsidecar/mcp/wire.hpp"

namespace mcpsidecar::mcp {

// Which revisions to try on a server.
enum class Approach : std::uint8_t { kModernFirst, kHandshakeFirst, kHandshakeOnly };

// What was agreed with one server, and how to send it a message under those terms.
class Peer {
 public:
  // Finds out which revision the server speaks, and shakes hands if that needs it. `capabilities` are ours.
  // `approach` changes if trying the modern revision kills the server.
  static std::shared_ptr<Peer> connect(Wire& wire, const std::string& subject, const Wire::Events& events,
                                       const Json& capabilities, Approach& approach,
                                       const Patience& patience);

  Peer(Wire& wire, std::string subject) : wire_(wire), subject_(std::move(subject)) {}

  static Json next_id();
  // Adds what the revision needs to `params` and `headers`.
  Wire::Answer request(const Json& id, const std::string& method, Json params, const Patience& patience,
                       const Wire::Inbox& inbox, http::Headers headers = {}) const;
  // The result of a request that needs nothing special.
  Json ask(const std::string& method, Json params, const Patience& patience) const;
  // A notification or a response.
  void send(const Json& message, const Patience& patience) const;
  // Throws RpcError for the server's own error, and Error if there is no result either.
  [[nodiscard]] Json result_of(Wire::Answer answer) const;

  [[nodiscard]] bool is_modern() const { return revision == kModern; }
  [[nodiscard]] http::Headers session_headers() const;

  std::string revision;
  std::string session_id;
  Json capabilities;

 private:
  bool discover(const Patience& patience);
  void shake_hands(const Json& ours, const Patience& patience);

  Wire& wire_;
  std::string subject_;
  Wire::Inbox inbox_;
};

}  // namespace mcpsidecar::mcp
