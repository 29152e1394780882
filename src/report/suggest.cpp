#include "mcpsidecar/report/suggest.hpp"

#include <fmt/format.h>

#include <set>

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/url.hpp"
#include "mcpsidecar/record/call_log.hpp"
#include "mcpsidecar/record/events.hpp"
#include "mcpsidecar/record/manifest.hpp"
#include "mcpsidecar/spec/destination.hpp"
#include "mcpsidecar/spec/layout.hpp"

namespace mcpsidecar::report {
namespace {

// A refused lookup has no port.
bool is_lookup(const Json& request) { return !request.contains("port"); }

// No entry makes these work through Squid, where they mean nothing or something else.
bool is_own_name(const std::string& host) {
  return host == layout::kSidecarHost || host == layout::kProxyHost || host == layout::kHostname ||
         host.ends_with(".localhost");
}

// The key and the entry that would allow it. The name is the workload's, so it may be anything.
std::optional<std::pair<std::string, std::string>> entry_for(const Json& request) {
  const std::string reason = text_member(request, "reason");
  const auto given = Authority::parse(text_member(request, "host"));
  const auto address = Cidr::parse(given ? given->host : text_member(request, "host"));
  const auto port = request.value("port", std::uint16_t{443});
  if ((reason != "not_listed" && reason != "port_not_allowed" && reason != "no_network") || port == 0 ||
      is_own_name(text_member(request, "host")))
    return std::nullopt;
  const bool usual = port == 443 || (port == 80 && text_member(request, "method") != "CONNECT");
  const spec::Port stated = usual ? spec::Port() : port;
  if (address) {
    // Link-local addresses hold a cloud machine's credentials.
    const bool risky = is_loopback(address->address()) || Cidr::of("169.254.0.0/16").contains(*address) ||
                       Cidr::of("0.0.0.0/8").contains(*address);
    if (risky || !address->is_single()) return std::nullopt;
    return std::pair("allowed_ip_addresses", spec::AddressRule{*address, stated}.text());
  }
  try {
    spec::HostRule rule = spec::HostRule::parse(text_member(request, "host"));
    if (rule.subdomains || rule.port) return std::nullopt;
    rule.port = stated;
    return std::pair("allowed_domains", rule.text());
  } catch (const Error&) {
    return std::nullopt;
  }
}

class Adviser {
 public:
  explicit Adviser(const record::StoredRun& run)
      : spec_(parse_json(read_file(run.directory / "sandbox-spec.json")).value_or(Json())) {
    record::read_lines(run.directory / "egress.jsonl", [this](const Json& each) {
      if (member(each, "allowed") == false && member(each, "expected") != true) request(each);
    });
    for (const record::CallFile& log : record::kCallFiles)
      record::read_lines(run.directory / log.name, [this](const Json& each) { call(each); });
    record::read_lines(run.directory / record::kJournal, [this](const Json& each) {
      if (text_member(each, "event") == record::kRefusedLookup) lookup(each);
    });
    if (!fs::exists(run.directory / "egress.jsonl") &&
        text_member(run.metadata, "profile_name") != "development")
      note(
          R"(this run had no network, so no request was seen. With the capability "network" and no host listed, each is refused and recorded)");
  }

  Advice advice;

 private:
  void note(const std::string& text) {
    if (noted_.size() < 100 && noted_.insert(text).second) advice.notes.push_back(text);
  }

  void add(const spec::Addition& place, const std::string& value) {
    auto found = std::ranges::find_if(advice.additions, [&](const spec::Addition& each) {
      return each.table == place.table && each.server == place.server && each.key == place.key;
    });
    if (found == advice.additions.end()) found = advice.additions.insert(found, place);
    if (added_.insert(fmt::format("{} {} {}", place.server, place.key, value)).second)
      found->values.push_back(value);
  }

  void lookup(const Json& each) {
    // A code session of a run has no allow-list.
    if (each.contains("session")) return;
    request(each);
    if (entry_for(each))
      note(
          R"(a lookup names no port, so its entry opens 80 and 443. For another, write it as "github.com:22")");
  }

  void request(const Json& each) {
    const std::string client = text_member(each, "client");
    const auto entry = entry_for(each);
    if (!entry || client == "sidecar") return note(explain_refusal(each, ""));
    if (client.starts_with("server-"))
      return add({"mcp.servers", client.substr(7), entry->first}, entry->second);

    add({.key = entry->first}, entry->second);
  }

  void call(const Json& each) {
    const std::string type = text_member(each, "error_type");
    const std::string model = text_member(each, "model");
    const std::string tool = text_member(each, "tool");
    const std::string path = text_member(each, "path");
    const Json& servers = member(member(spec_, "mcp"), "servers");
    const std::string prefix = servers.size() == 1 ? text_member(servers[0], "prefix") : "";
    if (type == "ModelNotAllowed" && is_word(model, "-_.:/@"))
      add({"model", "", "allowed_models"}, model);
    else if (type == "RouteNotAllowed" && each.contains("model") && is_word(path, "-_./") &&
             !has_dot_segment(path) && is_word(text_member(each, "method"), ""))
      add({"model", "", "extra_routes"}, text_member(each, "method") + " " + path);
    else if (type == "UnknownTool" && servers.size() == 1 && is_word(tool, "-_.") &&
             tool.starts_with(prefix) && tool != prefix)
      add({"mcp.servers", std::string(trim(text_member(servers[0], "name"))), "tools"},
          tool.substr(prefix.size()));
    else if (type == "UnknownTool")
      note(fmt::format("the tool {} is not exposed: list it under `tools` of the server that has it",
                       printable(text_prefix(tool, 128))));
    else if (record::is_refusal(type) || type == "BudgetSpent")
      note(printable(text_prefix(text_member(each, "error"), 300)));
  }

  Json spec_;
  std::set<std::string> noted_;
  std::set<std::string> added_;
};

}  // namespace

Advice advise(const record::StoredRun& run) {
  if (run.json("config.json").contains("probe_fixtures"))
    return {.notes = {"this is a run of the probes, which are meant to be refused; name another run"}};
  return Adviser(run).advice;
}

std::string refused_target(const Json& request) {
  const std::string host = printable(text_prefix(text_member(request, "host"), 253));
  if (is_lookup(request)) return "the lookup of " + (host.empty() ? "more names" : host);
  return host.empty() ? "a request" : fmt::format("{}:{}", host, to_text(member(request, "port")));
}

std::string allowing_entry(const Json& request) {
  const auto entry = entry_for(request);
  return entry && entry->first == "allowed_domains" && member(request, "client") == "workload" ? entry->second
                                                                                               : "";
}

std::string explain_refusal(const Json& request, const std::string& remedy) {
  static const std::map<std::string, std::string> kWhy{
      {"not_listed", "the spec doesn't list it"},
      {"no_network", "the sandbox has no network"},
      {"too_many_names",
       "256 names under wildcards have been looked up already; list this one, or use the proxy variables"},
      {"not_recorded", "only the first 1,000 are recorded"},
      {"port_not_allowed", "the spec lists the host, but not this port"},
      {"denied_domain", "denied_domains covers it"},
      {"private_address",
       "its name resolves to a private address; to allow that, list the address under allowed_ip_addresses"},
      {"sidecar_upstream",
       "it is reached only through the sidecar, at the URL in the spec or in the workload's variables"}};
  const auto why = kWhy.find(text_member(request, "reason"));
  const std::string client = text_member(request, "client");
  std::string advice;
  if (is_loopback(text_member(request, "host")))
    advice = "; a port of this machine goes under [[host_services]]";
  else if (is_own_name(text_member(request, "host")))
    advice = "; this name is the sandbox's own, so the client must obey NO_PROXY";
  else if (!remedy.empty() && entry_for(request))
    advice = "; " + remedy;
  return fmt::format("refused {}{}: {}{}", refused_target(request),
                     client == "workload" ? "" : " for " + client,
                     why != kWhy.end() ? why->second : "Squid carries only HTTP and HTTPS", advice);
}

}  // namespace mcpsidecar::report
