#include "mcpsidecar/serve/core.hpp"

#include <algorithm>

#include "mcpsidecar/base/self.hpp"
#include "mcpsidecar/record/run_record.hpp"

namespace mcpsidecar::serve {

void Core::mask_tokens(const Config& config) {
  const std::scoped_lock lock(secrets_mutex_);
  for (const Token& token : config.tokens) {
    if (std::ranges::count(secrets_, token.secret) == 0) secrets_.push_back(token.secret);
  }
  redactor_ = std::make_shared<const Redactor>(secrets_);
}

session::Host Core::audited(const Config& config, session::Host host) {
  audit_.append("server_start",
                {{"format_version", record::kFormatVersion}, {"mcpsidecar_version", version()}});
  if (!config.peers.empty()) host.id_prefix = host.run_id;
  host.snapshot_folder =
      config.snapshot_folder.empty() ? state_directory("snapshots") : config.snapshot_folder;
  mask_tokens(config);
  host.record = [this](std::string_view event, Json fields) {
    metrics.see(event, fields);
    std::unique_lock lock(secrets_mutex_);
    const auto redactor = redactor_;
    lock.unlock();
    record::mask_event(fields, *redactor);
    audit_.append(event, std::move(fields));
  };
  return host;
}

void Core::reload(const Config& config) {
  Strings names;
  for (const Token& token : config.tokens) names.push_back(token.owner.name);
  audit_.append("config_reloaded", {{"tokens", names}, {"images", config.sessions.images}});
  mask_tokens(config);
  manager.set_rules(config.sessions);
}

// /health needs no token, so the engine is checked at most once a second.
Json Core::health() {
  const std::scoped_lock lock(health_mutex_);
  if (Clock::now() - health_asked_ < std::chrono::seconds(1)) return health_;
  health_ = {{"status", "ok"}};
  if (const auto why = manager.pool().trouble()) health_ = {{"status", "sessions_failing"}, {"detail", *why}};
  if (const auto why = audit_.trouble()) health_ = {{"status", "not_recording"}, {"detail", *why}};
  try {
    engine_->check_health();
  } catch (const Error& error) {
    health_ = {{"status", "engine_down"}, {"detail", error.what()}};
  }
  health_asked_ = Clock::now();
  return health_;
}

}  // namespace mcpsidecar::serve
