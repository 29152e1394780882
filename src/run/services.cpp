#include "mcpsidecar/run/services.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <future>

#include "mcpsidecar/gateway/control.hpp"
#include "mcpsidecar/policy/layout.hpp"
#include "mcpsidecar/sandbox/upload.hpp"

namespace mcpsidecar::run {
namespace {

using namespace std::chrono_literals;
using link::Channel;
namespace layout = policy::layout;

}  // namespace

Services::Services(const Site& site, const policy::Policy& policy, const std::optional<Cidr>& subnet_range)
    : site_(site), policy_(policy), subnet_range_(subnet_range) {
  if (policy.egress) squid_ = &add("gateway", "Squid", site.images.squid, policy::squid_confinement());
  if (policy.catalogue)
    sidecar_ =
        &add("mcp-sidecar", "the MCP sidecar", site.images.sidecar, policy::builtin_server_confinement());
}

Helper& Services::add(const std::string& role, const std::string& title, const engine::Image& image,
                      const policy::Confinement& confinement) {
  return helpers_.emplace_back(site_, role, title, image, confinement);
}

void Services::join_network(engine::ContainerSpec& spec, const std::string& address) const {
  spec.network = network_.name;
  spec.address = address;
  spec.absent_gateway = addresses_.gateway();
  spec.host_has_address = engine::host_is_on(network_.subnet);
}

void Services::create_network(const OuterSide& outer, engine::ContainerSpec& workload) {
  if (squid_ == nullptr) return;
  outer_ = outer;
  engine::ContainerSpec& squid = squid_->container.spec;
  squid.network = outer.network;
  squid.outward = true;
  squid.resolvers = outer.resolvers;
  auto created = std::async(std::launch::async, [this] { squid_->container.create(); });
  network_ = engine::create_internal_network(site_.scope, "network", subnet_range_);
  addresses_ = {network_.subnet};
  created.get();

  join_network(workload, addresses_.workload());
  workload.hosts[layout::kProxyHost] = addresses_.squid();
  if (sidecar_ != nullptr) workload.hosts[layout::kSidecarHost] = addresses_.sidecar();
}

void Services::start() {
  if (sidecar_ != nullptr) start_sidecar();
  if (squid_ != nullptr) start_squid();
}

void Services::start_sidecar() {
  Container& container = sidecar_->container;
  join_network(container.spec, addresses_.sidecar());
  container.start();
  const std::string proxy = fmt::format("http://{}:{}", addresses_.squid(), layout::kProxyPort);
  link::ExecRequest request = container.request({layout::kBinary, "internal-sidecar"},
                                                {{"HTTP_PROXY", proxy}, {"HTTPS_PROXY", proxy}});
  request.control_channel = true;
  request.ready_port = layout::kSidecarPort;
  sidecar_->launch(request, Channel::kControlOut, [this](std::string_view line) { on_sidecar_event(line); });
  sidecar_->send(Channel::kControlIn,
                 gateway::configuration_line(policy_.catalogue.value(), outer_.ca_bundle_pem));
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
  const std::string conf = policy::squid_conf(policy_.egress.value(), addresses_, outer_.subnets);
  site_.watch.record().write("squid.conf", conf);
  Container& container = squid_->container;
  container.connect(network_.name, addresses_.squid());
  container.start();
  sandbox::upload_file(container.sandbox(), layout::kSquidConf, conf);
  link::ExecRequest request = container.request({"squid", "-N", "-d", "1", "-f", layout::kSquidConf}, {});
  request.ready_port = layout::kProxyPort;
  const std::map<std::string, std::string> clients{{addresses_.workload(), "workload"},
                                                   {addresses_.sidecar(), "sidecar"}};
  squid_->launch(request, Channel::kStdout, [&watch = site_.watch, clients](std::string_view line) {
    if (auto fields = record::parse_squid_line(line, clients)) {
      watch.journal(record::kEgress, std::move(*fields));
    } else {
      watch.journal("egress_unparsed", {{"line", line.substr(0, 4096)}});
    }
  });
}

bool Services::ready() const { return std::ranges::all_of(helpers_, &Helper::ready); }

const Helper* Services::failed() const {
  const auto found = std::ranges::find_if(helpers_, &Helper::failed);
  return found == helpers_.end() ? nullptr : &*found;
}

Deadline Services::last_activity() const {
  Deadline latest;
  for (const Helper& helper : helpers_) {
    if (helper.container.started()) latest = std::max(latest, helper.container.sandbox().last_activity());
  }
  return latest;
}

std::map<std::string, link::CheckReport> Services::checks() const {
  std::map<std::string, link::CheckReport> reports;
  for (const Helper& helper : helpers_) {
    if (const auto report = helper.check()) reports[helper.role()] = *report;
  }
  return reports;
}

void Services::stop_now(Helper& helper) const {
  helper.stop(false);
  if (!helper.container.started() || !helper.container.sandbox().connected()) return;
  if (!site_.watch.until([&] { return helper.stopped(); }, Clock::now() + 10s)) helper.container.abandon();
}

void Services::stop() {
  if (sidecar_ != nullptr) stop_now(*sidecar_);
  if (squid_ != nullptr && squid_->ready()) {
    squid_->stop(true);
    if (!site_.watch.until([&] { return squid_->exited(); }, Clock::now() + 1s)) {
      // A connection that is still being made or answered: Squid's own shutdown closes and logs it, more
      // slowly.
      squid_->signal(SIGTERM);
      site_.watch.until([&] { return squid_->exited(); }, Clock::now() + 10s);
    }
  }
  for (Helper& helper : helpers_) stop_now(helper);
}

void Services::hang_up() const {
  for (const Helper& helper : helpers_) helper.container.hang_up();
}

void Services::end() {
  for (Helper& helper : helpers_) helper.container.end();
  for (const Helper& helper : helpers_) {
    const bool made_network = &helper == squid_ && !network_.name.empty();
    helper.save_logs(made_network ? Json::array({describe(network_.creation)}) : Json::array());
  }
  if (sidecar_ == nullptr) return;
  const record::RunRecord& record = site_.watch.record();
  record.write("mcp-sidecar-metadata.json", to_document({{"container_name", sidecar_->container.spec.name},
                                                         {"image_name", site_.images.sidecar.name}}));
  record.write("mcp-sidecar-stdout.txt", sidecar_->captured(Channel::kStdout));
  record.write("mcp-sidecar-stderr.txt", sidecar_->captured(Channel::kStderr));
}

}  // namespace mcpsidecar::run
