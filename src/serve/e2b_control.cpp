#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "mcpsidecar/serve/e2b.hpp"
#include "mcpsidecar/serve/requests.hpp"
#include "mcpsidecar/serve/responses.hpp"
#include "mcpsidecar/serve/values.hpp"
#include "mcpsidecar/spec/layout.hpp"

namespace mcpsidecar::serve::e2b {
namespace {

// The SDKs choose their features by it.
constexpr const char* kDaemonVersion = "0.6.4";

void refuse_memory(const Json& value) {
  if (value == true) throw not_offered("snapshots of memory: only files are saved, and no process");
}

void read_network(const Json& network, policy::SessionLimits& limits) {
  Strings domains;
  Strings addresses;
  bool is_narrowed = false;
  for (const auto& [key, value] : network.items()) {
    if (value.is_null() || value == false || value.empty()) continue;
    if (key != "allowOut" && key != "denyOut")
      throw not_offered(key == "allowPublicTraffic" ? "public ports" : "the network setting " + key);
    is_narrowed = true;
    for (const std::string& entry : as_list(value)) {
      const auto range = Cidr::parse(entry);
      if (key == "allowOut")
        (range ? addresses : domains).push_back(entry);
      else if (!range || range->length() != 0)
        throw not_offered("denying a part of the network; list what is allowed");
    }
  }
  if (is_narrowed) narrow_egress(limits, domains, addresses);
}

// Members that a later SDK adds may be restrictions, so an unknown one is refused.
session::Terms read_new_sandbox(Json body, const policy::SessionLimits& defaults, bool is_v2) {
  session::Terms terms{.limits = defaults,
                       .labels = table_in(body, "metadata"),
                       .environment = table_in(body, "envVars"),
                       .workdir = layout::kHome};
  if (to_text(terms.labels).size() > 64 * kKiB)
    throw RequestError(413, "too_large", "the metadata may have 64 KiB");
  // SDKs from before /v2 ask for memory by default, here and in a pause, so it can't be refused.
  if (!is_v2) body.erase("autoPauseMemory");
  policy::SessionLimits& limits = terms.limits;
  // An E2B sandbox has only a lifetime.
  limits.idle = limits.max_idle;
  limits.lifetime = std::min<Milliseconds>(kUsualLifetime, limits.max_lifetime);
  const auto read_elsewhere = [](const Json& /*value*/) {};
  const auto unless_empty = [](const char* what) {
    return [what](const Json& v) {
      if (!v.empty()) throw not_offered(what);
    };
  };
  read_members(
      body,
      {{"templateID", [&](const Json& v) { terms.image = as_string(v); }},
       {"timeout", [&](const Json& v) { limits.lifetime = as_duration(v); }},
       {"cpuCount", [&](const Json& v) { limits.cpus = as_number(v, 0.01, 1024); }},
       {"memoryMB", [&](const Json& v) { limits.memory = as_count(v, 8, 1 << 30) * kMiB; }},
       {"autoPause", [&](const Json& v) { terms.pauses_at_timeout = as_boolean(v); }},
       {"autoPauseMemory", refuse_memory},
       {"autoResume", [&](const Json& v) { terms.resumes_on_use = member(v, "enabled") == true; }},
       {"pausedRetentionSeconds",
        [&](const Json& v) { limits.snapshot_expiry = std::min(limits.snapshot_expiry, as_duration(v)); }},
       {"network", [&](const Json& v) { read_network(v, limits); }},
       {"mcp", unless_empty("E2B's MCP gateway")},
       {"iam", unless_empty("workload identities")},
       {"volumeMounts", unless_empty("volumes")},
       {"allow_internet_access", read_elsewhere},
       {"metadata", read_elsewhere},
       {"envVars", read_elsewhere},
       // Every sandbox needs its access token.
       {"secure", read_elsewhere}});
  if (member(body, "allow_internet_access") == false) limits.network = false;
  return terms;
}

Milliseconds timeout_in(const Json& body, const char* key) {
  Milliseconds time = kUsualLifetime;
  read_members({{key, member(body, key)}},
               {{key, [&](const Json& v) { time = as_duration(v, Milliseconds(0)); }}});
  return time;
}

Json describe_snapshot(const session::Snapshot& snapshot) {
  return {{"snapshotID", snapshot.id},
          {"names", snapshot.name.empty() ? Strings() : Strings{snapshot.name}},
          {"startedAt", snapshot.created_utc}};
}

class Control {
 public:
  Control(session::Manager& manager, const session::Owner& owner, const Credentials& credentials,
          const http::Request& request)
      : manager_(manager),
        owner_(owner),
        credentials_(credentials),
        domain_(domain_for(credentials, request)) {}

  [[nodiscard]] http::Response create(const http::Request& request) const {
    session::Terms terms =
        read_new_sandbox(posted_json(request), owner_.rules.limits, request.path().starts_with("/v2"));
    choose_image(terms);
    return later([*this, terms](http::Stream& stream) {
      return json_response(201, with_tokens(manager_.create(owner_, terms, stream.gone())->describe()));
    });
  }

  [[nodiscard]] http::Response list(const http::Request& request) const {
    const Query query(request);
    session::Labels labels;
    for (const auto& [name, value] : parse_form(query.text("metadata")))
      labels[percent_decoded(name)] = percent_decoded(value);
    std::string states = request.path().starts_with("/v2") ? "" : "running";
    for (const auto& [name, value] : query.all) states += name == "state" ? value : "";
    Json listed = Json::array();
    for (const Json& each : manager_.describe_all(owner_, labels)) {
      const Json sandbox = describe(each);
      if (each["state"] == "lost" || (!states.empty() && !contains(states, text_member(sandbox, "state"))))
        continue;
      if (query.all.contains("template") && each["image"] != query.text("template")) continue;
      // To the second, since clients write fractions and zones in several ways.
      if (text_member(sandbox, "startedAt") >= query.text("startedAfter").substr(0, 19))
        listed.push_back(sandbox);
    }
    return json_response(200, listed);
  }

  [[nodiscard]] http::Response list_snapshots(const http::Request& request) const {
    const Query query(request);
    Json listed = Json::array();
    for (const session::Snapshot& each : manager_.snapshots().list(owner_.name)) {
      const auto fits = [&](const char* name, const std::string& value) {
        return !query.all.contains(name) || query.text(name) == value;
      };
      if (!each.is_paused_session() && fits("sandboxID", each.terms.id) && fits("name", each.name))
        listed.push_back(describe_snapshot(each));
    }
    return json_response(200, listed);
  }

  [[nodiscard]] http::Response one(const std::string& id, std::string_view action,
                                   const http::Request& request) const {
    if (id == "metrics") throw not_offered("metrics of single sandboxes");
    const Json described = manager_.describe(owner_, id);
    if (action.empty() && request.method == "DELETE") {
      manager_.remove(owner_, {id});
      return {204};
    }
    if (described["state"] == "lost")
      throw RequestError(404, "sandbox_lost", "the sandbox is lost: " + text_member(described, "detail"));
    if (action.empty()) return json_response(200, with_tokens(described));
    if (request.method != "POST") throw not_offered(fmt::format("a sandbox's {}", text_prefix(action, 40)));
    const Json body = posted_json(request);
    if (action != "pause") refuse_memory(member(body, "memory"));
    if (action == "connect" || action == "resume")
      return resume(id, body, described["state"] == "paused", action == "resume");
    const auto session = manager_.find(owner_, id);
    if (action == "snapshots")
      return json_response(201, describe_snapshot(manager_.save(*session, text_member(body, "name"), {})));
    if (action == "fork") return fork(session, body);
    if (action == "timeout")
      session->extend(timeout_in(body, "timeout"));
    else if (action == "refreshes")
      session->extend(timeout_in(body, "duration"), true);
    else if (action == "pause")
      manager_.pause(session);
    else
      throw not_offered(fmt::format("a sandbox's {}", text_prefix(action, 40)));
    return {204};
  }

 private:
  // An SDK that was given E2B_DOMAIN calls api.DOMAIN.
  static std::string domain_for(const Credentials& credentials, const http::Request& request) {
    const Url url = credentials.ports_url();
    const std::string host = lower(http::header(request.headers, "host"));
    if (url.host == "localhost" && host.starts_with("api.")) return host.substr(4);
    return url.origin().substr(url.origin().find("//") + 2);
  }

  // E2B's default templates stand for ours, and a template's name may be a snapshot's.
  void choose_image(session::Terms& terms) const {
    const auto is_allowed = [this](const std::string& name) {
      return std::ranges::count(owner_.rules.images, name) != 0;
    };
    if (is_allowed(terms.image)) return;
    if (terms.image == "code-interpreter-v1")
      terms.image = is_allowed("data") ? "data" : "";
    else if (terms.image == "base")
      terms.image.clear();
    else if (manager_.snapshots().find(owner_.name, terms.image))
      terms.snapshot = std::exchange(terms.image, "");
  }

  [[nodiscard]] Json describe(const Json& session) const {
    const bool is_paused = session["state"] == "paused";
    return {{"sandboxID", session["id"]},
            {"templateID", session["image"]},
            {"clientID", "mcpsidecar"},
            {"envdVersion", kDaemonVersion},
            {"domain", domain_},
            {"state", is_paused ? "paused" : "running"},
            {"metadata", session["labels"]},
            {"startedAt", session["created_utc"]},
            {"endAt", session[is_paused ? "created_utc" : "expires_utc"]},
            {"expiresAt", is_paused ? session["expires_utc"] : Json()},
            {"pausedRetentionSeconds", nullptr},
            {"cpuCount", std::llround(std::ceil(session["cpus"].get<double>()))},
            {"memoryMB", session["memory"].get<Bytes>() / kMiB},
            {"diskSizeMB", session["disk"].get<Bytes>() / kMiB},
            {"allowInternetAccess", session["network"]}};
  }

  [[nodiscard]] Json with_tokens(const Json& session) const {
    Json sandbox = describe(session);
    sandbox.update({{"envdAccessToken", credentials_.sandbox_token(session["id"])},
                    {"trafficAccessToken", credentials_.traffic_token(session["id"])}});
    return sandbox;
  }

  [[nodiscard]] http::Response resume(const std::string& id, const Json& body, bool is_paused,
                                      bool must_be_paused) const {
    if (must_be_paused && !is_paused)
      throw RequestError(409, "session_running", "the sandbox is running already");
    if (!member(body, "cpuCount").is_null() || !member(body, "memoryMB").is_null())
      throw not_offered("resizing a sandbox");
    return later([*this, id, is_paused, timeout = timeout_in(body, "timeout")](http::Stream& stream) {
      const auto session = manager_.resume(owner_, id, stream.gone(), timeout);
      if (!is_paused) session->extend(timeout, true);
      return json_response(is_paused ? 201 : 200, with_tokens(session->describe()));
    });
  }

  [[nodiscard]] http::Response fork(const SessionPointer& session, const Json& body) const {
    std::uint64_t count = 1;
    read_members({{"count", member(body, "count")}},
                 {{"count", [&](const Json& v) { count = as_count(v, 1, 100); }}});
    session::Terms terms = session->terms;
    terms.limits.lifetime = std::min(timeout_in(body, "timeout"), terms.limits.max_lifetime);
    return later([*this, session, terms, count](http::Stream& stream) mutable {
      const session::Snapshot snapshot = manager_.save(*session, "", stream.gone());
      terms.snapshot = snapshot.id;
      Json forks = Json::array();
      while (forks.size() < count) {
        try {
          forks.push_back(
              {{"sandbox", with_tokens(manager_.create(owner_, terms, stream.gone())->describe())}});
        } catch (const std::exception& error) {
          forks.push_back({{"error", Json::parse(control_error(error).body)}});
        }
      }
      manager_.snapshots().remove(snapshot, "forked");
      return json_response(201, forks);
    });
  }

  session::Manager& manager_;
  const session::Owner& owner_;
  const Credentials& credentials_;
  std::string domain_;
};

}  // namespace

bool is_control(const http::Request& request) {
  const auto steps = split(request.path(), '/');
  if (steps.empty() || PortAddress::of(request)) return false;
  // Our own API has /snapshots too, and takes a bearer token.
  if (steps[0] == "snapshots") return request.headers.contains("x-api-key");
  return steps[0] == "v2" || steps[0] == "v3" || steps[0] == "sandboxes" || steps[0] == "templates" ||
         steps[0] == "volumes" || steps[0] == "secrets";
}

http::Response route_control(session::Manager& manager, const session::Owner& owner,
                             const Credentials& credentials, const http::Request& request) {
  auto steps = split(request.path(), '/');
  if (steps[0] == "v2" || steps[0] == "v3") steps.erase(steps.begin());
  steps.resize(3);
  const std::string id = percent_decoded(steps[1]);
  const Control control(manager, owner, credentials, request);
  if (steps[0] == "sandboxes" && !id.empty()) return control.one(id, steps[2], request);
  if (steps[0] == "sandboxes")
    return request.method == "GET" ? control.list(request) : control.create(request);
  if (steps[0] == "snapshots" && request.method == "GET") return control.list_snapshots(request);
  if (steps[0] != "templates") throw not_offered(fmt::format("E2B's {}", text_prefix(steps[0], 40)));
  if (request.method != "DELETE" || !steps[2].empty())
    throw not_offered("template builds; its operator defines templates in its configuration");
  manager.snapshots().remove(manager.snapshot(owner, id), "deleted");
  return {204};
}

void cut_to_page(const http::Request& request, http::Response& response) {
  if (request.method != "GET" || !response.body.starts_with('[')) return;
  const Query query(request);
  const bool is_ascending = query.text("order") == "asc";
  // A page starts after an entry, and not at a position, so deleting while paging skips nothing.
  std::map<std::string, Json> sorted;
  for (Json& each : Json::parse(response.body))
    sorted.emplace(
        text_member(each, "startedAt") + text_member(each, "sandboxID") + text_member(each, "snapshotID"),
        each);
  std::vector<std::pair<std::string, Json>> entries(sorted.begin(), sorted.end());
  if (!is_ascending) std::ranges::reverse(entries);
  if (const std::string after = query.text("nextToken"); !after.empty())
    std::erase_if(entries, [&](const auto& entry) {
      return is_ascending ? entry.first <= after : entry.first >= after;
    });
  const size_t size = std::min<size_t>(std::max<size_t>(query.count("limit", SIZE_MAX), 1), entries.size());
  Json page = Json::array();
  for (size_t i = 0; i < size; ++i) page.push_back(entries[i].second);
  response = json_response(200, page);
  if (size < entries.size()) response.headers["x-next-token"] = entries[size - 1].first;
}

http::Response control_error(const std::exception& error) {
  const RequestError known = as_request_error(error);
  return json_response(known.status, {{"code", known.status}, {"message", known.what()}});
}

}  // namespace mcpsidecar::serve::e2b
