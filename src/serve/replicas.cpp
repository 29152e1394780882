#include "mcpsidecar/serve/replicas.hpp"

#include <future>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/request_error.hpp"
#include "mcpsidecar/serve/forward.hpp"
#include "mcpsidecar/serve/requests.hpp"

namespace mcpsidecar::serve {
namespace {

using namespace std::chrono_literals;

constexpr const char* kMcpSession = "mcp-session-id";

// Null unless it answers with 200 and JSON.
Json ask(const Authority& peer, const http::Request& request, Milliseconds limit) {
  std::string body;
  try {
    const http::Response head =
        http::Client(Url::parse("http://" + peer.text()).value(), {})
            .send(request, Patience::of(limit), [&](const http::Response& /*head*/, std::string_view bytes) {
              return body.append(bytes).size() < 64 * kMiB;
            });
    return head.status == 200 ? parse_json(body).value_or(Json()) : Json();
  } catch (const Error&) {
    return nullptr;
  }
}

// The session that an MCP message is about, or nothing.
std::string session_in(const std::string& body) {
  const Json message = parse_json(body).value_or(Json());
  const Json& params = member(message, "params");
  const std::string uri = text_member(params, "uri");
  if (uri.starts_with("containers://")) return uri.substr(uri.find("//") + 2);
  return std::string(trim(text_member(member(params, "arguments"), "container_id")));
}

RequestError unreachable() {
  return {503, "replica_unavailable",
          "a replica that holds sessions doesn't answer; if it has gone, so have they"};
}

}  // namespace

Json Replicas::describe() const { return {{"tag", tag_}}; }

std::map<std::string, Authority> Replicas::others(const std::string& wanted) {
  const Deadline came = Clock::now();
  if (const std::scoped_lock lock(mutex_); known_.contains(wanted)) return known_;
  const std::scoped_lock one_at_a_time(asking_);
  // Those who waited for a round that began after they came share its result.
  if (asked_ < came) {
    asked_ = Clock::now();
    std::vector<std::pair<Authority, std::future<Json>>> answers;
    for (const Authority& name : peers_) {
      for (const Authority& address : addresses_of(name))
        answers.emplace_back(address, std::async(std::launch::async, ask, address,
                                                 http::Request{"GET", std::string(kRoute)}, 2s));
    }
    std::map<std::string, Authority> found;
    for (auto& [address, answer] : answers) found[text_member(answer.get(), "tag")] = address;
    for (const std::string& not_other : {tag_, std::string()}) found.erase(not_other);
    const std::scoped_lock lock(mutex_);
    known_ = std::move(found);
  }
  const std::scoped_lock lock(mutex_);
  return known_;
}

std::optional<Authority> Replicas::owner_of(std::string_view id, const http::Request& request) {
  if (id.size() <= kTagLength || id.starts_with(tag_) || request.headers.contains(kForwarded))
    return std::nullopt;
  const std::string tag(id.substr(0, kTagLength));
  const auto all = others(tag);
  return all.contains(tag) ? std::optional(all.at(tag)) : std::nullopt;
}

http::Response Replicas::gather(const http::Request& request, const Local& local) {
  http::Response own = local(request);
  if (own.status != 200) return own;
  Json all = Json::parse(own.body);
  const char* key = all.contains("deleted") ? "deleted" : "sessions";
  const http::Request passed{
      request.method,
      request.target,
      {{"authorization", http::header(request.headers, "authorization")}, {kForwarded, "1"}}};
  for (const auto& [tag, peer] : others("")) {
    const Json theirs = ask(peer, passed, 2min);
    if (!member(theirs, key).is_array()) throw unreachable();
    all[key].insert(all[key].end(), theirs[key].begin(), theirs[key].end());
  }
  return json_response(200, all);
}

http::Response Replicas::rest(const http::Request& request, const Local& local) {
  if (peers_.empty()) return local(request);
  const auto steps = split(request.path(), '/');
  if (steps.size() < 2)
    return request.method == "POST" || request.headers.contains(kForwarded) ? local(request)
                                                                            : gather(request, local);
  const auto owner = owner_of(steps[1], request);
  if (!owner) return local(request);
  if (auto response = forward(request, *owner)) return std::move(*response);
  // If it is no longer among them, the session is gone.
  if (others("").contains(std::string(steps[1].substr(0, kTagLength)))) throw unreachable();
  return local(request);
}

// The protocol's own session is with one replica too, and its id gets that one's tag. A call that is for
// another goes there without it.
http::Response Replicas::mcp(http::Request request, const Local& local) {
  if (peers_.empty()) return local(request);
  const std::string client = http::header(request.headers, kMcpSession);
  const std::string about = session_in(request.body);
  const std::string& deciding = about.size() > kTagLength ? about : client;
  if (!client.starts_with(deciding.substr(0, kTagLength))) request.headers.erase(kMcpSession);
  if (const auto owner = owner_of(deciding, request)) {
    if (auto response = forward(request, *owner)) return std::move(*response);
  }
  if (request.headers.contains(kMcpSession) && client.starts_with(tag_))
    request.headers[kMcpSession] = client.substr(kTagLength);
  http::Response response = local(request);
  if (response.headers.contains(kMcpSession)) response.headers[kMcpSession].insert(0, tag_);
  return response;
}

}  // namespace mcpsidecar::serve
