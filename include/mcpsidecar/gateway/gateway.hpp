#pragma once

#include <map>
#include <memory>

#include "mcpsidecar/gateway/audit.hpp"
#include "mcpsidecar/gateway/schema.hpp"
#include "mcpsidecar/mcp/client.hpp"
#include "mcpsidecar/mcp/server.hpp"
#include "mcpsidecar/policy/catalogue.hpp"

namespace mcpsidecar::gateway {

// The sidecar's tools and resources. Every call is audited, whatever becomes of it.
class Gateway final : public mcp::Service {
 public:
  // Upstreams are reached through the proxy that the environment names.
  Gateway(const policy::Catalogue& catalogue, const std::string& ca_bundle_pem, Recorder recorder);

  [[nodiscard]] std::string name() const override { return "mcp-sidecar"; }
  Json tools() override { return definitions_; }
  Json resources() override;
  Json call_tool(const std::string& name, const Json& arguments) override;
  Json read_resource(const std::string& uri) override;
  void turned_away(const std::string& method, const Json& params, const std::string& why) override;

 private:
  struct Tool {
    Schema arguments;
    // Null for a constant.
    mcp::HttpClient* upstream;
    std::string constant;
  };
  struct Resource {
    std::string path;
    std::string content;
  };

  Recorder recorder_;
  Json definitions_ = Json::array();
  std::map<std::string, mcp::HttpClient> upstreams_;
  std::map<std::string, Tool> tools_;
  std::map<std::string, Resource> resources_;
};

}  // namespace mcpsidecar::gateway
