#pragma once

#include "mcpsidecar/http/server.hpp"
#include "mcpsidecar/serve/config.hpp"
#include "mcpsidecar/serve/credentials.hpp"
#include "mcpsidecar/session/tools.hpp"

namespace mcpsidecar::serve {

// The holder of one token, and its MCP endpoint.
struct Client {
  Client(Credentials its_credentials, const session::Owner& owner, session::Manager& manager,
         const std::vector<fs::path>& roots);

  const Credentials credentials;
  session::Tools tools;
  const http::Server::Handler mcp;
};

// The server's clients. A server with no tokens has one, which every request matches. Safe to share between
// threads.
class Clients {
 public:
  Clients(const Config& config, session::Manager& manager);

  // The port that the server has got, for the default of `ports_url`.
  void set_port(std::uint16_t port) { port_ = port; }
  // Takes up the tokens of `config`, and ends the sessions of those that have gone. A token that stays keeps
  // its MCP sessions.
  void set_tokens(const Config& config);

  [[nodiscard]] std::vector<std::shared_ptr<Client>> all() const;
  // Null if none matches. Every client is tested, so the time says nothing of which one matched.
  [[nodiscard]] std::shared_ptr<Client> find(const std::function<bool(const Credentials&)>& matches) const;
  [[nodiscard]] std::shared_ptr<Client> with_token(const std::string& token) const;

 private:
  const Config& config_;
  session::Manager& manager_;
  std::atomic<std::uint16_t> port_{0};
  mutable std::mutex mutex_;
  std::vector<std::shared_ptr<Client>> clients_;
};

}  // namespace mcpsidecar::serve
