#pragma once

#include "mcpsidecar/base/redactor.hpp"
#include "mcpsidecar/serve/audit_log.hpp"
#include "mcpsidecar/serve/metrics.hpp"

namespace mcpsidecar::serve {

// The session manager, with its audit log, metrics and health. Safe to share between threads.
class Core {
  const std::shared_ptr<engine::Engine> engine_;
  AuditLog audit_;
  std::mutex secrets_mutex_;
  Strings secrets_;
  std::shared_ptr<const Redactor> redactor_;
  std::mutex health_mutex_;
  Deadline health_asked_;
  Json health_;

  session::Host audited(const Config& config, session::Host host);
  // Tokens that have been removed stay masked.
  void mask_tokens(const Config& config);

 public:
  Core(const Config& config, session::Host host)
      : engine_(host.options.engine),
        audit_(config, host.run_id),
        manager(config.sessions, audited(config, std::move(host))) {}

  Metrics metrics;
  session::Manager manager;

  // Throws if the reload can't be recorded.
  void reload(const Config& config);
  // `status` is "ok" if a session could start now, as far as is known. Otherwise there is a `detail` too.
  Json health();
  // Call this once every request has recorded its result, since `runs verify` takes it for the log's end.
  void record_stop() { audit_.append("server_stop", Json::object()); }
};

}  // namespace mcpsidecar::serve
