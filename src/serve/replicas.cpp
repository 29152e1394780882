#include "mcpsidecar/serve/replicas.hpp"

#include <future>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/request_error.hpp"
#include "mcpsidecar/http/client.hpp"
#include "mcpsidecar/mcp/protocol.hpp"
#include "mcpsidecar/serve/forward.hpp"
#include "mcpsidecar/serve/requests.hpp"
#include "mcpsidecar/serve/responses.hpp"

namespace mcpsidecar::serve {
namespace {

using namespace std::chrono_literals;

constexpr const char* kMcpSession = "mcp-session-id";

// Returns the peer's response body, whatever the status. JSON null if the body isn't JSON or nothing listens
// there, and nullopt if the peer doesn't answer.
std::optional<Json> ask(const Authority& peer, const http::Request& request, Milliseconds limit) {
  std::string body;
  try {
    http::Client(Url::parse("http://" + peer.text()).value(), {})
        .send(request, Timeout::of(limit), [&](const http::Response& /*head*/, std::string_view bytes) {
          return body.append(bytes).size() < 64 * kMiB;
        });
    return parse_json(body).value_or(Json());
  } catch (const Error&) {
    if (!has_no_listener(peer)) return std::nullopt;
    return Json();
  }
}

// Empty if no replica listens at `address`, and nullopt if it doesn't answer.
std::optional<std::string> tag_at(const Authority& address) {
  const auto answer = ask(address, {"GET", std::string(Replicas::kRoute)}, 5s);
  return answer ? std::optional(text_member(*answer, "tag")) : std::nullopt;
}

// The session that an MCP message is about, or nothing.
std::string session_in(const std::string& body) {
  const Json message = parse_json(body, kMaxJsonDepth, mcp::kMaxParsedRequest).value_or(Json());
  const Json& params = member(message, "params");
  const std::string uri = text_member(params, "uri");
  if (uri.starts_with("containers://")) return uri.substr(uri.find("//") + 2);
  const Json& arguments = member(params, "arguments");
  return std::string(trim(
      text_member(arguments, member(arguments, "container_id").is_null() ? "snapshot" : "container_id")));
}

RequestError unreachable() {
  return {503, "replica_unavailable", "a replica that may hold sessions doesn't answer; try again"};
}

}  // namespace

Json Replicas::describe() const { return {{"tag", tag_}}; }

Replicas::PeerTable Replicas::known() {
  const std::scoped_lock lock(mutex_);
  return known_;
}

Replicas::PeerTable Replicas::poll_peers() {
  const Deadline came = Clock::now();
  const std::scoped_lock one_at_a_time(asking_);
  // Reuse the result of a poll that began while this thread waited for the lock.
  if (asked_ >= came) return known();
  asked_ = Clock::now();
  PeerTable peers;
  std::vector<std::pair<Authority, std::future<std::optional<std::string>>>> answers;
  for (const Authority& name : peers_) {
    const auto addresses = addresses_of(name);
    if (!addresses) peers.whole = false;
    for (const Authority& address : addresses.value_or(std::vector<Authority>()))
      answers.emplace_back(address, std::async(std::launch::async, tag_at, address));
  }
  for (auto& [address, answer] : answers) {
    const auto tag = answer.get();
    if (!tag) peers.whole = false;
    if (tag && !tag->empty() && tag != tag_) peers.others[*tag] = address;
  }
  const std::scoped_lock lock(mutex_);
  return known_ = peers;
}

std::optional<http::Response> Replicas::pass_on(std::string_view id, const http::Request& request) {
  if (peers_.empty() || id.size() <= kTagLength || id.starts_with(tag_) ||
      !parse_unsigned(id.substr(0, kTagLength), 16) || request.headers.contains(kForwarded))
    return std::nullopt;
  const std::string tag(id.substr(0, kTagLength));
  PeerTable peers = known();
  // The request has the client's token, and the address may have gone to some other server since.
  const auto there = peers.others.contains(tag) ? tag_at(peers.others.at(tag)) : "";
  if (!there) throw unreachable();
  if (there != tag) peers = poll_peers();
  if (!peers.others.contains(tag) && peers.whole) return std::nullopt;
  auto response = peers.others.contains(tag) ? forward(request, peers.others.at(tag)) : std::nullopt;
  if (!response) throw unreachable();
  return response;
}

http::Response Replicas::gather(const http::Request& request, const Local& local) {
  http::Response own = local(request);
  if (own.status != 200) return own;
  // E2B's lists are bare, and ours are an object's only member.
  Json all = Json::parse(own.body);
  const std::string key = all.is_array() ? "" : all.begin().key();
  Json& entries = key.empty() ? all : all[key];
  http::Request passed{request.method, request.target, {{kForwarded, "1"}}};
  for (const char* name : {"authorization", "x-api-key"}) {
    if (request.headers.contains(name)) passed.headers[name] = request.headers.at(name);
  }
  auto [others, whole] = poll_peers();
  for (const auto& [tag, peer] : others) {
    const auto theirs = ask(peer, passed, 2min);
    // A replica that has gone has no sessions left to report.
    if (theirs && theirs->is_null()) continue;
    const Json listed = !theirs || key.empty() ? theirs.value_or(Json()) : member(*theirs, key);
    if (!listed.is_array()) throw unreachable();
    // Replicas may share their snapshots' folder.
    const std::set<Json> seen(entries.begin(), entries.end());
    std::copy_if(listed.begin(), listed.end(), std::back_inserter(entries),
                 [&](const Json& each) { return !seen.contains(each); });
  }
  if (!whole) throw unreachable();
  return json_response(200, all);
}

// A session starts where its snapshot is.
http::Response Replicas::create(const http::Request& request, const Local& local) {
  http::Request read = request;
  read.body = request.whole_body(kMaxJsonBody);
  read.whole_body = [&read](Bytes /*limit*/) { return read.body; };
  const Json body = json_body(read.body);
  auto response = pass_on(text_member(body, body.contains("snapshot") ? "snapshot" : "templateID"), read);
  return response ? std::move(*response) : local(read);
}

http::Response Replicas::rest(const http::Request& request, const Local& local) {
  if (peers_.empty() || request.headers.contains(kForwarded)) return local(request);
  auto steps = split(request.path(), '/');
  if (steps.front() == "v2") steps.erase(steps.begin());
  if (steps.size() < 2) return request.method == "POST" ? create(request, local) : gather(request, local);
  auto response = pass_on(steps[1], request);
  return response ? std::move(*response) : local(request);
}

// An MCP session also lives on one replica, so its id is prefixed with that replica's tag. A call about a
// sandbox on another replica is forwarded there without the Mcp-Session-Id header.
http::Response Replicas::mcp(http::Request request, const Local& local) {
  if (peers_.empty()) return local(request);
  const std::string client = http::header(request.headers, kMcpSession);
  const std::string about = session_in(request.body);
  const std::string& deciding = about.size() > kTagLength ? about : client;
  if (!client.starts_with(deciding.substr(0, kTagLength))) request.headers.erase(kMcpSession);
  if (auto response = pass_on(deciding, request)) return std::move(*response);
  if (request.headers.contains(kMcpSession) && client.starts_with(tag_))
    request.headers[kMcpSession] = client.substr(kTagLength);
  http::Response response = local(request);
  if (response.headers.contains(kMcpSession)) response.headers[kMcpSession].insert(0, tag_);
  return response;
}

}  // namespace mcpsidecar::serve
