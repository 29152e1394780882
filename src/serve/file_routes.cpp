#include "mcpsidecar/archive/tar.hpp"
#include "mcpsidecar/serve/live.hpp"
#include "mcpsidecar/serve/responses.hpp"
#include "mcpsidecar/serve/routes.hpp"

namespace mcpsidecar::serve {
namespace {

namespace files = link::files;

http::Response receive_upload(session::Session& session, const files::Request& wanted,
                              const http::Request& request) {
  // A tar has a header and padding for each entry.
  const Bytes limit = session.terms.limits.disk * (wanted.operation == files::kPutTar ? 2 : 1);
  Bytes size = 0;
  const std::string written = session.upload(wanted, [&](const session::Session::Sink& sink) {
    request.read_body(limit, [&](std::string_view bytes) {
      size += bytes.size();
      sink(bytes);
    });
  });
  return json_response(200, {{"path", written}, {"size", size}});
}

// The path is in ?path=, where links are followed, or else in the URL's own path, where they are refused.
files::Request place_in(const Query& query, std::string_view tail) {
  const std::string path = percent_decoded(tail);
  if (query.all.contains("path") && !path.empty())
    throw RequestError(400, "bad_request", "the path is given twice");
  if (query.all.contains("path")) return {.path = query.text("path"), .follows_links = true};
  if (path.starts_with('/'))
    throw RequestError(400, "path_traversal",
                       "a path here is relative to the working directory; give an absolute one as ?path=");
  return {.path = clean_path(path)};
}

files::Request doing(std::string_view operation, files::Request place, std::uint64_t number = 0) {
  place.operation = operation;
  place.number = number;
  return place;
}

http::Response listing(session::Session& session, files::Request place, const Query& query) {
  place.detailed = place.follows_links;
  return json_response(
      200, session.query(doing(files::kList, place, query.flag("recursive") ? kMaxPathDepth : 1)));
}

http::Response file(const SessionPointer& session, std::string_view tail, const http::Request& request) {
  const Query query(request, {"path", "executable", "recursive"});
  files::Request place = place_in(query, tail);
  place.sets_mode = query.all.contains("executable");
  if (request.method == "PUT")
    return receive_upload(*session, doing(files::kPut, place, query.flag("executable") ? 0755 : 0644),
                          request);
  if (request.method == "DELETE") {
    if (session->normalized(place.path) == session->terms.workdir)
      throw RequestError(400, "bad_path",
                         session->terms.workdir + " itself stays; reset the session to empty it");
    session->fetch(doing(files::kRemove, place));
    return {204};
  }
  if (request.method != "GET") throw wrong_method("GET, PUT and DELETE");
  return later([session, place, query](http::Stream& stream) {
    try {
      if (!place.path.empty() || place.follows_links)
        return send_download(*session, doing(files::kGet, place), stream);
    } catch (const RequestError& error) {
      if (error.code != "is_a_folder" || place.follows_links) throw;
    }
    return listing(*session, place, query);
  });
}

http::Response archive(const SessionPointer& session, std::string_view tail, const http::Request& request) {
  const files::Request place = place_in(Query(request, {"path"}), tail);
  if (request.method == "PUT")
    return receive_upload(*session, doing(files::kPutTar, place, session->terms.limits.disk), request);
  if (request.method != "GET") throw wrong_method("GET and PUT");
  return later([session, place](http::Stream& stream) {
    return send_download(*session, doing(files::kGetTar, place), stream);
  });
}

http::Response changes(const SessionPointer& session, const Query& query) {
  return later([session, query](http::Stream& stream) {
    session::Watch watch(*session, query.text("path"), query.flag("recursive"));
    return as_events(stream, [&](const SendMessage& send, const std::stop_token& stop) {
      while (!stop.stop_requested()) {
        for (const Json& change : watch.next({.stop = stop}))
          send({{"type", "change"}, {"event", member(change, "event")}, {"path", member(change, "path")}});
      }
    });
  });
}

}  // namespace

http::Response send_download(session::Session& session, const files::Request& wanted, http::Stream& stream) {
  const http::Headers headers{
      {"content-type", wanted.operation == files::kGet ? "application/octet-stream" : "application/x-tar"},
      {"x-content-type-options", "nosniff"}};
  const auto send = [&](std::string_view bytes) {
    stream.open(200, headers);
    stream.write(bytes);
  };
  session.download(wanted, send, stream.gone());
  return {200, headers};
}

std::optional<http::Response> route_files(const SessionPointer& session, std::string_view rest,
                                          const http::Request& request) {
  const auto [part, tail] = split_once(rest, '/');
  if (part == "files") return file(session, tail, request);
  if (part == "archive") return archive(session, tail, request);
  if (rest != "listing" && rest != "watch") return std::nullopt;
  if (request.method != "GET") throw wrong_method("GET");
  const Query query(request, {"path", "recursive"});
  return rest == "watch" ? changes(session, query)
                         : listing(*session, {.path = query.text("path"), .follows_links = true}, query);
}

}  // namespace mcpsidecar::serve
