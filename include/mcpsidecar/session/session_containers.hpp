#pragma once

#include <atomic>

#include "mcpsidecar/base/request_error.hpp"
#include "mcpsidecar/base/scope_guard.hpp"
#include "mcpsidecar/link/files.hpp"
#include "mcpsidecar/policy/policy.hpp"
#include "mcpsidecar/runtime/egress_proxy.hpp"
#include "mcpsidecar/runtime/relays.hpp"
#include "mcpsidecar/session/host.hpp"

namespace mcpsidecar::session {

// A session's sandbox and, if it has a network, its own Squid. If Squid stops, the sandbox is lost. Safe to
// share between threads.
class SessionContainers {
 public:
  // Returns once the sandbox has passed the containment check.
  SessionContainers(const Host& host, policy::Policy policy, const engine::Images& images,
                    const std::stop_token& stop);
  SessionContainers(const SessionContainers&) = delete;
  SessionContainers& operator=(const SessionContainers&) = delete;
  ~SessionContainers() { remove(); }

  // Sets the session id that this sandbox's audit events carry. A sandbox in the pool has none yet.
  void assign(std::string session_id);
  [[nodiscard]] runtime::Sandbox& sandbox() { return sandbox_; }
  [[nodiscard]] const link::CheckReport& check() const { return check_; }
  [[nodiscard]] Clock::duration age() const { return Clock::now() - created_; }

  // A request for one of the session's commands. `environment` overrides the session's own variables.
  [[nodiscard]] link::ExecRequest request(Strings argv, Environment environment) const;
  [[nodiscard]] link::ExecRequest request(const link::files::Request& files) const;
  // The folders whose contents a snapshot keeps.
  [[nodiscard]] Strings writable_folders() const;
  // A socket that is joined to a port of the sandbox's loopback. It ends at once if nothing listens there.
  Fd connect(std::uint16_t port);

  // Removes the containers, or deletes the pod, and waits for that.
  void remove();

 private:
  runtime::SandboxContext context(const engine::Images& images);
  void start(const engine::Images& images, const std::stop_token& stop);
  void copy_image_folders(const std::stop_token& stop);
  void check_proxy();

  const Host& host_;
  const policy::Policy policy_;
  const Deadline created_ = Clock::now();
  const TemporaryDirectory profiles_;
  engine::Scope scope_;
  link::CheckReport check_;
  std::mutex mutex_;
  std::string session_id_;
  std::atomic<bool> started_{false};
  std::once_flag removed_;

  runtime::Sandbox sandbox_;
  std::optional<runtime::EgressProxy> proxy_;
  runtime::Relays relays_{[](const runtime::Relays::Report& /*report*/) {}};
};

RequestError no_ports_in_pods();

// A session's sandbox, for one command, transfer or connection. The session isn't idle while `busy` is held.
struct SandboxUse {
  std::shared_ptr<SessionContainers> containers;
  SharedGuard busy;
};

}  // namespace mcpsidecar::session
