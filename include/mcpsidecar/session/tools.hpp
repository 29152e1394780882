#pragma once

#include <atomic>
#include <map>

#include "mcpsidecar/mcp/server.hpp"
#include "mcpsidecar/session/host_files.hpp"
#include "mcpsidecar/session/manager.hpp"
#include "mcpsidecar/spec/schema.hpp"

namespace mcpsidecar::session {

// Serves one owner's sessions over MCP: the session tools, and a resource for each session's logs.
class Tools final : public mcp::Service {
 public:
  // Describes how a client reaches a port of the session with that id.
  using PortLink = std::function<Json(const std::string& id, std::uint16_t port)>;

  Tools(Manager& manager, Owner owner, const std::vector<fs::path>& roots, PortLink port_link = {});

  [[nodiscard]] std::shared_ptr<const Owner> owner() const;
  void set_owner(Owner owner);

  [[nodiscard]] std::string name() const override { return "mcpsidecar"; }
  [[nodiscard]] Json capabilities() const override {
    return {{"tools", Json::object()}, {"resources", Json::object()}};
  }
  Json list(const mcp::List& list) override;
  Json perform(const std::string& method, const Json& params,
               const std::shared_ptr<mcp::Caller>& caller) override;

  // Whether a call only takes work out of a session, or ends one. Those are served during a drain too.
  static bool saves_work(const Json& params);
  void refuse_new_calls() { refusing_ = true; }
  [[nodiscard]] int open_calls() const { return open_calls_; }

 private:
  Json call(const std::string& tool, const Json& arguments, const std::stop_token& stop);
  Json copy(const std::string& tool, Session& session, const Json& arguments,
            const std::stop_token& stop) const;
  Json read_logs(const std::string& uri);

  Manager& manager_;
  mutable std::mutex mutex_;
  std::shared_ptr<const Owner> owner_;
  const PortLink port_link_;
  const HostFiles host_files_;
  Json definitions_;
  std::map<std::string, spec::Schema> schemas_;
  std::atomic<bool> refusing_{false};
  std::atomic<int> open_calls_{0};
};

}  // namespace mcpsidecar::session
