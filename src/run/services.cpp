#include "mcpsidecar/run/services.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <future>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/demo/certificate.hpp"
#include "mcpsidecar/demo/stand_ins.hpp"
#include "mcpsidecar/gateway/control.hpp"
#include "mcpsidecar/policy/layout.hpp"
#include "mcpsidecar/sandbox/upload.hpp"

namespace mcpsidecar::run {
namespace {

using namespace std::chrono_literals;
using link::Channel;
namespace layout = policy::layout;

}  // namespace

Services::Services(const Site& site, const policy::Policy& policy, const Options& options)
    : site_(site), policy_(policy), options_(options), ca_bundle_(options.ca_bundle_pem) {
  const auto add = [&](const char* role, const char* title, const engine::Image& image,
                       const policy::Confinement& confinement) {
    auto helper = std::make_unique<Helper>(site, role, title, image, confinement);
    helpers_.push_back(helper.get());
    return helper;
  };
  squid_ = add("gateway", "Squid", site.images.squid, policy::squid_confinement());
  if (policy.catalogue)
    sidecar_ =
        add("mcp-sidecar", "the MCP sidecar", site.images.sidecar, policy::builtin_server_confinement());
  if (options.demo)
    demo_ =
        add("demo", "the demo's stand-in server", site.images.sidecar, policy::builtin_server_confinement());
}

void Services::create_network(engine::ContainerSpec& workload) {
  auto outer_side = std::async(std::launch::async, [&] {
    engine::ContainerSpec& squid = squid_->container.spec;
    squid.network = options_.egress_network.empty() ? "bridge" : options_.egress_network;
    squid.resolves_names = true;
    squid.resolvers = options_.resolvers;
    if (!options_.egress_network.empty()) outer_subnets_ = engine::subnets_of(squid.network);
    if (demo_) start_demo();
    squid_->container.create();
  });
  network_ = engine::create_internal_network(site_.scope, "network", options_.subnet_range);
  addresses_ = {network_->subnet};
  outer_side.get();

  workload.network = network_->name;
  workload.address = addresses_.workload();
  workload.hosts[layout::kProxyHost] = addresses_.squid();
  if (sidecar_) workload.hosts[layout::kSidecarHost] = addresses_.sidecar();
}

// Squid's outer side becomes a second internal network, where only the stand-ins live.
void Services::start_demo() {
  const engine::Network outer =
      engine::create_internal_network(site_.scope, "demo-network", options_.subnet_range);
  outer_subnets_ = {outer.subnet};
  squid_->container.spec.network = outer.name;
  squid_->container.spec.resolvers = {"127.0.0.1"};

  Container& container = demo_->container;
  container.spec.network = outer.name;
  container.spec.aliases = {demo::kHosts.begin(), demo::kHosts.end()};
  container.start();
  const demo::ThrowawayTls tls = demo::make_throwaway_tls(container.spec.aliases);
  ca_bundle_ = tls.ca_pem;
  link::ExecRequest request = container.request({layout::kBinary, "internal-demo"}, {});
  request.ready_port = demo::kPort;
  demo_->launch(request);
  demo_->send(Channel::kStdin, demo::configuration_line(tls.server));
}

void Services::start() {
  if (sidecar_) start_sidecar();
  start_squid();
}

void Services::start_sidecar() {
  Container& container = sidecar_->container;
  container.spec.network = network_ ? network_->name : "none";
  container.spec.address = addresses_.sidecar();
  container.start();
  const std::string proxy = fmt::format("http://{}:{}", addresses_.squid(), layout::kProxyPort);
  link::ExecRequest request = container.request({layout::kBinary, "internal-sidecar"},
                                                {{"HTTP_PROXY", proxy}, {"HTTPS_PROXY", proxy}});
  request.control_channel = true;
  request.ready_port = layout::kSidecarPort;
  sidecar_->launch(request, Channel::kControlOut, [this](std::string_view line) { on_sidecar_event(line); });
  sidecar_->send(Channel::kControlIn,
                 gateway::configuration_line(policy_.catalogue.value_or(policy::Catalogue()), ca_bundle_));
}

// The workload talks to the sidecar, so the sidecar may write only its own two events, and never their order
// or time.
void Services::on_sidecar_event(std::string_view line) {
  Json fields = parse_json(line).value_or(Json());
  const std::string event = text_member(fields, "event");
  if (event != record::kCallIntent && event != record::kCallResult)
    throw link::violation("the sidecar sent an event that is not its own");
  fields.erase("timestamp_utc");
  const bool stored = site_.watch.journal(event, std::move(fields));
  sidecar_->send(Channel::kControlIn, to_text({{"stored", stored}}) + "\n");
}

void Services::start_squid() {
  if (!network_ || !policy_.egress) return;
  const std::string conf = policy::squid_conf(*policy_.egress, addresses_, outer_subnets_);
  site_.watch.record().write("squid.conf", conf);
  Container& container = squid_->container;
  container.connect(network_->name, addresses_.squid());
  container.start();
  sandbox::upload_file(container.sandbox(), layout::kSquidConf, conf);
  link::ExecRequest request = container.request({"squid", "-N", "-d", "1", "-f", layout::kSquidConf}, {});
  request.ready_port = layout::kProxyPort;
  const std::map<std::string, std::string> clients{{addresses_.workload(), "workload"},
                                                   {addresses_.sidecar(), "sidecar"}};
  squid_->launch(request, Channel::kStdout, [&watch = site_.watch, clients](std::string_view line) {
    auto request_fields = record::parse_squid_line(line, clients);
    if (request_fields) {
      watch.journal(record::kEgress, std::move(*request_fields));
    } else {
      watch.journal("egress_unparsed", {{"line", line.substr(0, 4096)}});
    }
  });
}

bool Services::ready() const { return std::ranges::all_of(helpers_, &Helper::ready); }

std::optional<std::pair<std::string, std::string>> Services::failure() const {
  for (const Helper* helper : helpers_) {
    if (auto cause = helper->failure()) return std::pair(helper->title(), std::move(*cause));
  }
  return std::nullopt;
}

Deadline Services::last_activity() const {
  Deadline latest;
  for (const Helper* helper : helpers_) {
    if (helper->container.started()) latest = std::max(latest, helper->container.sandbox().last_activity());
  }
  return latest;
}

void Services::stop_now(Helper& helper) const {
  helper.stop(false);
  if (!helper.container.started() || !helper.container.sandbox().connected()) return;
  if (!site_.watch.until([&] { return helper.stopped(); }, Clock::now() + 10s)) helper.container.abandon();
}

void Services::stop() {
  if (sidecar_) stop_now(*sidecar_);
  if (squid_->ready()) {
    squid_->stop(true);
    if (!site_.watch.until([&] { return squid_->exited(); }, Clock::now() + 1s)) {
      // A connection that is still being made or answered: Squid's own shutdown closes and logs it, more
      // slowly.
      squid_->signal(SIGTERM);
      site_.watch.until([&] { return squid_->exited(); }, Clock::now() + 10s);
    }
  }
  stop_now(*squid_);
  if (demo_) stop_now(*demo_);
}

void Services::hang_up() const {
  for (const Helper* helper : helpers_) helper->container.hang_up();
}

void Services::end() {
  for (Helper* helper : helpers_) helper->container.end();
  for (const Helper* helper : helpers_) {
    helper->save_logs(helper == squid_.get() && network_ ? Json::array({describe(network_->creation)})
                                                         : Json::array());
  }
  if (!sidecar_) return;
  const record::RunRecord& record = site_.watch.record();
  record.write("mcp-sidecar-metadata.json", to_document({{"container_name", sidecar_->container.spec.name},
                                                         {"image_name", site_.images.sidecar.name}}));
  record.write("mcp-sidecar-stdout.txt", sidecar_->captured(Channel::kStdout));
  record.write("mcp-sidecar-stderr.txt", sidecar_->captured(Channel::kStderr));
}

}  // namespace mcpsidecar::run
