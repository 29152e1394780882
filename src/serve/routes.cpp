#include "mcpsidecar/serve/routes.hpp"

#include "mcpsidecar/serve/live.hpp"
#include "mcpsidecar/serve/responses.hpp"
#include "mcpsidecar/serve/values.hpp"

namespace mcpsidecar::serve {
namespace {

http::Response collection(session::Manager& manager, const session::Owner& owner,
                          const http::Request& request) {
  if (request.method == "POST") {
    return later([&manager, &owner, wanted = read_session_request(posted_json(request), owner.rules.limits)](
                     http::Stream& stream) {
      const auto session = manager.create(owner, wanted, stream.gone());
      http::Response response = json_response(201, session->describe());
      response.headers["location"] = "/sessions/" + session->terms.id;
      return response;
    });
  }
  if (request.method != "GET" && request.method != "DELETE") throw wrong_method("GET, POST and DELETE");
  const session::Labels labels = read_label_filter(request);
  const Json sessions = manager.describe_all(owner, labels);
  if (request.method == "GET") return json_response(200, {{"sessions", sessions}});
  if (labels.empty())
    throw RequestError(400, "bad_request", "say which sessions to delete, with ?label=KEY=VALUE");
  Strings ids;
  for (const Json& each : sessions) ids.push_back(each["id"]);
  manager.remove(owner, ids);
  return json_response(200, {{"deleted", ids}});
}

http::Response one_session(session::Manager& manager, const session::Owner& owner, const std::string& id,
                           const http::Request& request) {
  const Json described = manager.describe(owner, id);
  if (request.method == "GET") return json_response(200, described);
  if (request.method != "DELETE") throw wrong_method("GET and DELETE");
  manager.remove(owner, {id});
  return {204};
}

http::Response logs(const SessionPointer& session, const http::Request& request) {
  if (request.wants_upgrade)
    return {.upgrade = [session](http::WebSocket& socket) { follow_over_socket(*session, socket); }};
  if (request.method != "GET") throw wrong_method("GET, or a WebSocket");
  return {200,
          {{"content-type", "text/plain; charset=utf-8"}, {"x-content-type-options", "nosniff"}},
          session->transcript.text()};
}

void extend_lifetime(session::Session& session, const http::Request& request) {
  std::optional<Milliseconds> remaining;
  read_members(posted_json(request), {{"remaining", [&](const Json& v) { remaining = as_duration(v); }}});
  if (!remaining)
    throw RequestError(400, "bad_request", "`remaining` says how long the session may live from now");
  session.extend(*remaining);
}

http::Response save_snapshot(session::Manager& manager, const SessionPointer& session,
                             const http::Request& request) {
  std::string name;
  read_members(posted_json(request), {{"name", [&](const Json& v) { name = as_string(v); }}});
  return later([&manager, session, name](http::Stream& stream) {
    return json_response(201, manager.save(*session, name, stream.gone()).describe());
  });
}

}  // namespace

http::Response route_sessions(session::Manager& manager, const session::Owner& owner,
                              const Credentials& credentials, const http::Request& request) {
  const auto [given, rest] = split_once(split_once(request.path().substr(1), '/').second, '/');
  const std::string id(given);
  if (id.empty()) return collection(manager, owner, request);
  if (rest.empty()) return one_session(manager, owner, id, request);
  const auto described = [&manager, &owner, id] { return json_response(200, manager.describe(owner, id)); };
  if ((rest == "reset" || rest == "pause" || rest == "resume") && request.method != "POST")
    throw wrong_method("POST");
  if (rest == "resume") {
    return later([&manager, &owner, id, described](http::Stream& stream) {
      manager.resume(owner, id, stream.gone());
      return described();
    });
  }
  if (rest == "pause" && manager.describe(owner, id)["state"] == "paused") return described();
  const auto session = manager.find(owner, id);
  if (auto response = route_files(session, rest, request)) return std::move(*response);
  if (auto response = route_commands(session, rest, request, owner.rules.max_output))
    return std::move(*response);
  if (rest == "logs") return logs(session, request);
  if (rest == "snapshots") return save_snapshot(manager, session, request);
  if (rest == "pause") return json_response(200, manager.pause(session).describe_as_session());
  if (rest == "extend") {
    extend_lifetime(*session, request);
    return described();
  }
  if (rest == "reset") {
    return later([&manager, &owner, session, described](http::Stream& stream) {
      manager.reset(owner, *session, stream.gone());
      return described();
    });
  }
  const auto [part, number] = split_once(rest, '/');
  const auto port = parse_unsigned(number).value_or(0);
  if (part != "ports" || port == 0 || port > UINT16_MAX) throw no_such_route();
  if (request.method != "GET") throw wrong_method("GET");
  return json_response(200, credentials.describe_port(id, static_cast<std::uint16_t>(port)));
}

http::Response route_snapshots(session::Manager& manager, const session::Owner& owner,
                               const http::Request& request) {
  const std::string id = percent_decoded(split_once(request.path().substr(1), '/').second);
  if (id.empty()) {
    if (request.method != "GET") throw wrong_method("GET");
    Json listed = Json::array();
    for (const session::Snapshot& each : manager.snapshots().list(owner.name))
      listed.push_back(each.describe());
    return json_response(200, {{"snapshots", listed}});
  }
  const session::Snapshot snapshot = manager.snapshot(owner, id);
  if (request.method == "GET") return json_response(200, snapshot.describe());
  if (request.method != "DELETE") throw wrong_method("GET and DELETE");
  manager.snapshots().remove(snapshot, "deleted");
  return {204};
}

}  // namespace mcpsidecar::serve
