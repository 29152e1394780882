#include "mcpsidecar/serve/clients.hpp"

#include <algorithm>

#include "mcpsidecar/crypto/hash.hpp"
#include "mcpsidecar/mcp/server_transports.hpp"

namespace mcpsidecar::serve {

Client::Client(Credentials its_credentials, const session::Owner& owner, session::Manager& manager,
               const std::vector<fs::path>& roots)
    : credentials(std::move(its_credentials)),
      tools(manager, owner, roots, std::bind_front(&Credentials::describe_port, &credentials)),
      mcp(mcp::http_handler(tools, {.hosts = {"*"}, .local_pages = http::LocalPages::kAdmit})) {}

Clients::Clients(const Config& config, session::Manager& manager) : config_(config), manager_(manager) {
  set_tokens(config);
}

void Clients::set_tokens(const Config& config) {
  const auto ports_url = [this] {
    return config_.ports_url.value_or(
        Url{.tls = !config_.tls_key.empty(), .host = "localhost", .port = port_});
  };
  std::vector<std::shared_ptr<Client>> previous = all();
  std::vector<std::shared_ptr<Client>> next;
  for (const auto& [secret, owner] :
       config.tokens.empty() ? std::vector<Token>{{"", {"local", config.sessions}}} : config.tokens) {
    const auto same =
        std::ranges::find(previous, owner.name, [](const auto& each) { return each->tools.owner()->name; });
    if (same != previous.end() && (*same)->credentials.secret == secret)
      next.emplace_back(*same)->tools.set_owner(owner);
    else
      next.push_back(std::make_shared<Client>(Credentials{secret, ports_url, !config.sessions.in_pods}, owner,
                                              manager_, config_.roots.value_or(std::vector<fs::path>())));
    if (same != previous.end()) previous.erase(same);
    for (const auto& session : manager_.list(owner.name))
      session->snapshot_quota = owner.rules.limits.snapshot_quota;
  }
  std::unique_lock lock(mutex_);
  clients_ = std::move(next);
  lock.unlock();
  for (const auto& gone : previous)
    manager_.end(manager_.list(gone->tools.owner()->name), "token_removed", false);
}

std::vector<std::shared_ptr<Client>> Clients::all() const {
  const std::scoped_lock lock(mutex_);
  return clients_;
}

std::shared_ptr<Client> Clients::find(const std::function<bool(const Credentials&)>& matches) const {
  std::shared_ptr<Client> found;
  for (const auto& client : all()) {
    if (matches(client->credentials)) found = client;
  }
  return found;
}

std::shared_ptr<Client> Clients::with_token(const std::string& token) const {
  return find(
      [&](const Credentials& each) { return secrets_equal(token, each.secret) || each.secret.empty(); });
}

}  // namespace mcpsidecar::serve
