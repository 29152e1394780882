#include "mcpsidecar/run/services.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "mcpsidecar/mcp/server_transports.hpp"
#include "mcpsidecar/spec/layout.hpp"

namespace mcpsidecar::run {

using link::Channel;
using runtime::Helper;

Services::Services(const ContainerContext& context, const policy::Policy& policy, const Preparation& ready,
                   const Options& options)
    : context_(context),
      policy_(policy),
      ready_(ready),
      replay_store_(context.monitor, context.recorder, options) {
  if (policy.egress)
    helpers_.push_back(
        &proxy_.emplace(context.sandboxes, "", context.images.squid, *policy.egress, options).helper());
  if (policy.has_sidecar) {
    policy::Confinement confinement = policy::builtin_server_confinement();
    confinement.relays = policy.sidecar_relays;
    sidecar_.emplace(add("mcp-sidecar", "the MCP sidecar", context.images.sidecar, confinement),
                     context.recorder, programs_, replay_store_);
  }
  if (const Strings hosts = policy.broker.intercepted_hosts(); !hosts.empty())
    interception_ = make_throwaway_tls(hosts);
  for (const policy::Policy& server : policy.servers) {
    const auto started = std::make_shared<StdioServer>(context, server, ready.servers.at(server.spec.name));
    started->sandbox().spec.runtime = options.container_runtime;
    programs_[server.spec.name] = servers_[server.spec.name] = started;
  }
}

// The sidecar's link and the servers' threads call into each other, so all of them end before any is
// destroyed.
Services::~Services() {
  close();
  remove_containers();
}

void Services::remove_containers() {
  for (Helper* helper : helpers_) helper->sandbox.remove();
  for (const auto& [name, server] : servers_) server->end();
  programs_.erase(spec::kCodeExecution);
  session_tools_.reset();
  sessions_.reset();
}

void Services::offer_sessions(runtime::HostOptions options) {
  const auto record = [&recorder = context_.recorder](std::string_view event, Json fields) {
    if (!recorder.journal(event, std::move(fields)))
      throw Error("record", event, "the journal can't be written");
  };
  const policy::SessionRules rules = policy::code_execution_rules(policy_.spec);
  sessions_.emplace(rules, session::Host{context_.sandboxes.scope.run_id(), std::move(options), record});
  session_tools_.emplace(*sessions_, session::Owner{"workload", rules}, std::vector<fs::path>());
  programs_[spec::kCodeExecution] = mcp::as_program(*session_tools_);
}

Helper& Services::add(const std::string& role, const std::string& title, const engine::Image& image,
                      const policy::Confinement& confinement) {
  return *helpers_.emplace_back(&added_.emplace_back(context_.sandboxes, role, title, image, confinement));
}

void Services::connect(const runtime::OuterNetwork& outer, runtime::Sandbox& workload) {
  ca_bundle_pem_ = outer.ca_bundle_pem;
  if (!proxy_) return;
  proxy_->create(outer, policy_.has_internal_network());
  for (const auto& [name, client] : policy_.egress.value().servers)
    proxy_->add_server(servers_.at(name)->sandbox(), name);
  if (policy_.has_workload) proxy_->add_workload(workload, "workload");
  if (!sidecar_) return;
  runtime::Sandbox& sidecar = sidecar_->helper().sandbox;
  proxy_->add_sidecar(sidecar);
  workload.spec.hosts[layout::kSidecarHost] = addresses().sidecar();
  if (policy_.has_internal_network()) return;
  const auto address_of = [](const std::string& text) { return Cidr::of(text).first_ipv4(); };
  workload.router.forward(
      {sidecar.connections,
       {address_of(addresses().workload()), {address_of(addresses().sidecar()), layout::kSidecarPort}},
       2 * link::kMaxConnections});
}

void Services::start_proxy() {
  if (!proxy_) return;
  context_.recorder.record().write("squid.conf", proxy_->recorded_configuration());
  proxy_->start();
}

void Services::start() {
  if (sidecar_)
    sidecar_->start(addresses().sidecar(),
                    fmt::format("http://{}:{}", addresses().squid(), layout::kProxyPort));
  for (const auto& [name, server] : servers_) server->start_container();
}

bool Services::ready_for_sidecar() const {
  const Helper* sidecar = sidecar_ ? &sidecar_->helper() : nullptr;
  return std::ranges::all_of(helpers_,
                             [&](const Helper* helper) { return helper == sidecar || helper->ready(); }) &&
         std::ranges::all_of(servers_,
                             [](const auto& entry) { return entry.second->sandbox().link().connected(); });
}

void Services::configure_sidecar() {
  if (sidecar_)
    sidecar_->configure(policy_, ready_.secrets, ca_bundle_pem_,
                        interception_ ? interception_->server : TlsIdentity());
}

std::optional<Error> Services::refusal() const {
  for (const auto& [name, server] : servers_) {
    if (auto refusal = server->refusal()) return refusal;
    if (const auto cause = server->sandbox().lost())
      return Error("start", "the MCP server " + name, *cause, "--verbose shows the Docker commands");
  }
  return sidecar_ ? sidecar_->refusal() : std::nullopt;
}

bool Services::ready() const { return std::ranges::all_of(helpers_, &Helper::ready); }

const Helper* Services::failed() const {
  const auto found = std::ranges::find_if(helpers_, &Helper::failed);
  return found == helpers_.end() ? nullptr : *found;
}

Deadline Services::last_activity() const {
  Deadline latest;
  for (const Helper* helper : helpers_) {
    if (helper->sandbox.started()) latest = std::max(latest, helper->sandbox.link().last_activity());
  }
  for (const auto& [name, server] : servers_)
    latest = std::max(latest, server->sandbox().link().last_activity());
  return latest;
}

std::map<std::string, link::CheckReport> Services::checks() const {
  std::map<std::string, link::CheckReport> reports;
  for (const Helper* helper : helpers_) {
    if (const auto report = helper->check()) reports[helper->sandbox.role()] = *report;
  }
  return reports;
}

void Services::stop() {
  if (sidecar_) {
    sidecar_->helper().terminate();
    sidecar_->helper().stop();
  }
  for (const auto& [name, server] : servers_) server->close();
  if (proxy_) proxy_->stop();
  for (Helper& helper : added_) helper.stop();
}

void Services::close() const {
  for (const Helper* helper : helpers_) helper->sandbox.close();
  for (const auto& [name, server] : servers_) server->close();
}

void Services::end() {
  remove_containers();
  const record::RunRecord& record = context_.recorder.record();
  for (const Helper* helper : helpers_) {
    std::vector<CommandResult> earlier;
    if (proxy_ && helper == &proxy_->helper() && proxy_->network())
      earlier.push_back(proxy_->network()->creation);
    save_start_commands(record, helper->sandbox, std::move(earlier));
    record.write_log(helper->sandbox.role() + "-logs.json",
                     to_document({{"returncode", helper->exit_code()},
                                  {"stdout", helper->captured(Channel::kStdout)},
                                  {"stderr", helper->captured(Channel::kStderr)}}));
  }
  if (!sidecar_) return;
  const Helper& sidecar = sidecar_->helper();
  record.write("mcp-sidecar-metadata.json", to_document({{"container_name", sidecar.sandbox.spec.name},
                                                         {"image_name", context_.images.sidecar.name}}));
  record.write_log("mcp-sidecar-stdout.txt", sidecar.captured(Channel::kStdout));
  record.write_log("mcp-sidecar-stderr.txt", sidecar.captured(Channel::kStderr));
}

}  // namespace mcpsidecar::run
