#include <fmt/format.h>

#include "mcpsidecar/archive/content_coding.hpp"
#include "mcpsidecar/archive/tar.hpp"
#include "mcpsidecar/http/multipart.hpp"
#include "mcpsidecar/serve/connect_rpc.hpp"
#include "mcpsidecar/serve/e2b.hpp"
#include "mcpsidecar/serve/responses.hpp"

namespace mcpsidecar::serve::e2b {
namespace {

// A file's metadata is in its extended attributes user.e2b.KEY.
constexpr std::string_view kMetadataAttribute = "e2b.";
constexpr std::string_view kMetadataHeader = "x-metadata-";

std::string permissions_of(const std::string& type, unsigned mode) {
  std::string text = type == "directory" ? "d" : type == "link" ? "L" : "-";
  for (unsigned bit = 0; bit < 9; ++bit) text += (mode & (0400U >> bit)) != 0 ? "rwx"[bit % 3] : '-';
  return text;
}

// `entry` is a detailed one of link::files, and comes from the sandbox. Its path is absolute, or under
// `folder`.
Json entry_info(const Json& entry, const fs::path& folder = "/") {
  static const std::map<std::string, std::string> kTypes{
      {"file", "FILE"}, {"directory", "DIRECTORY"}, {"link", "SYMLINK"}};
  const fs::path path = folder / text_member(entry, "path");
  const std::string type = text_member(entry, entry.contains("target_type") ? "target_type" : "type");
  const unsigned mode = member(entry, "mode").is_number_unsigned() ? entry["mode"].get<unsigned>() : 0;
  Json info{{"name", path.filename().string()},
            {"path", path.string()},
            {"type", "FILE_TYPE_" + (kTypes.contains(type) ? kTypes.at(type) : "FILE")},
            {"size", member(entry, "size")},
            {"mode", mode},
            {"permissions", permissions_of(text_member(entry, "type"), mode)},
            {"owner", member(entry, "owner")},
            {"group", member(entry, "group")},
            {"modifiedTime", member(entry, "modified_utc")}};
  if (entry.contains("target")) info["symlinkTarget"] = entry["target"];
  for (const auto& [name, value] : member(entry, "attributes").items()) {
    if (name.starts_with(kMetadataAttribute))
      info["metadata"][name.substr(kMetadataAttribute.size())] = value;
  }
  return info;
}

Json change_info(const Json& change, const session::Watch& watch) {
  std::string type = text_member(change, "event");
  for (char& c : type) c = static_cast<char>(std::toupper(static_cast<unsigned char>(c)));
  Json event{{"name", member(change, "path")}, {"type", "EVENT_TYPE_" + type}};
  if (member(change, "entry").is_object()) event["entry"] = entry_info(change["entry"], watch.folder);
  return event;
}

std::shared_ptr<session::Watch> start_watch(session::Session& session, const Json& message) {
  return std::make_shared<session::Watch>(session, path_in(session, text_member(message, "path")),
                                          member(message, "recursive") == true,
                                          member(message, "includeEntry") == true);
}

Json list_directory(session::Session& session, link::files::Request request, const Json& depth) {
  request.operation = link::files::kList;
  request.number = std::clamp<std::uint64_t>(depth.is_number_unsigned() ? depth.get<std::uint64_t>() : 1, 1,
                                             kMaxPathDepth);
  request.detailed = true;
  const Json listing = session.query(request);
  if (member(listing, "truncated") == true)
    throw RequestError(413, "too_large", "a listing may have 10,000 entries; ask for less depth");
  Json entries = Json::array();
  for (const Json& entry : member(listing, "entries")) entries.push_back(entry_info(entry, request.path));
  return {{"entries", entries}};
}

Json call_watcher(session::Session& session, std::string_view method, const Json& message) {
  if (method == "CreateWatcher") return {{"watcherId", session.watches.add(start_watch(session, message))}};
  const std::string id = text_member(message, "watcherId");
  if (method == "RemoveWatcher") {
    session.watches.remove(id);
    return Json::object();
  }
  const auto watch = session.watches.find(id);
  Json events = Json::array();
  for (const Json& change : watch->so_far()) events.push_back(change_info(change, *watch));
  return {{"events", events}};
}

Json call_filesystem(session::Session& session, std::string_view method, const Json& message) {
  if (method == "CreateWatcher" || method == "GetWatcherEvents" || method == "RemoveWatcher")
    return call_watcher(session, method, message);
  const std::string path = text_member(message, method == "Move" ? "source" : "path");
  link::files::Request request{.path = path_in(session, path),
                               .follows_links = true,
                               .destination = path_in(session, text_member(message, "destination"))};
  if (method == "ListDir") return list_directory(session, request, member(message, "depth"));
  static const std::map<std::string_view, std::string_view> kOperations{{"Stat", link::files::kStat},
                                                                        {"MakeDir", link::files::kMakeFolder},
                                                                        {"Move", link::files::kMove},
                                                                        {"Remove", link::files::kRemove}};
  if (!kOperations.contains(method)) throw not_offered(fmt::format("the call {}", text_prefix(method, 40)));
  request.operation = kOperations.at(method);
  if (method != "Remove") return {{"entry", entry_info(session.query(request))}};
  if (path.empty()) throw RequestError(400, "bad_path", "the path is empty");
  try {
    session.fetch(request);
  } catch (const RequestError& error) {
    if (error.code != "no_such_file") throw;
  }
  return Json::object();
}

Json write_one(session::Session& session, const std::string& path, const http::Request& request,
               const session::Session::Source& source) {
  if (path.empty()) throw RequestError(400, "bad_path", "the file has no path");
  link::files::Request put{
      .operation = link::files::kPut, .path = path_in(session, path), .number = 0644, .follows_links = true};
  Json info{{"name", fs::path(put.path).filename().string()}, {"type", "file"}, {"path", put.path}};
  for (const auto& [name, value] : request.headers) {
    if (!name.starts_with(kMetadataHeader)) continue;
    const std::string key = name.substr(kMetadataHeader.size());
    info["metadata"][key] = put.attributes[std::string(kMetadataAttribute) + key] = value;
  }
  session.upload(put, source);
  return info;
}

Json write_files(session::Session& session, const std::string& path, const http::Request& request) {
  const std::string type = http::header(request.headers, "content-type");
  const std::string coding = lower(http::header(request.headers, "content-encoding"));
  const bool is_encoded = !coding.empty() && coding != "identity";
  const Bytes limit = session.terms.limits.disk;
  if (!lower(type).starts_with("multipart/")) {
    return Json::array({write_one(session, path, request, [&](const session::Session::Sink& sink) {
      if (is_encoded) return decode_content(coding, request.next_piece, limit, sink);
      request.read_body(limit, sink);
    })});
  }
  if (is_encoded)
    throw RequestError(415, "bad_body",
                       "a multipart upload can't be compressed; send application/octet-stream");
  Json written = Json::array();
  http::MultipartReader parts(type, request.next_piece);
  while (const auto name = parts.next_part()) {
    if (name->empty() && (path.empty() || !written.empty())) continue;
    // A signed URL is for the one file that it names.
    if (!path.empty() && !written.empty())
      throw RequestError(400, "bad_request", "with ?path=, the body may hold only one file");
    written.push_back(write_one(session, path.empty() ? *name : path, request,
                                [&](const session::Session::Sink& sink) { parts.read(sink); }));
  }
  // So that the connection can take another request.
  request.next_piece();
  return written;
}

}  // namespace

http::Response route_filesystem(const SessionPointer& session, std::string_view method,
                                const http::Request& request) {
  if (method != "WatchDir") {
    return rpc::unary(request, [&](const Json& message) {
      check_user(request);
      return call_filesystem(*session, method, message);
    });
  }
  return rpc::stream(request, {{"keepalive", Json::object()}}, [&](const Json& message) -> Speaker {
    check_user(request);
    return [session, message](const SendMessage& send, const std::stop_token& stop) {
      const auto watch = start_watch(*session, message);
      for (send({{"start", Json::object()}}); !stop.stop_requested();) {
        for (const Json& change : watch->next({.stop = stop}))
          send({{"filesystem", change_info(change, *watch)}});
      }
    };
  });
}

http::Response route_file_content(const SessionPointer& session, const http::Request& request) {
  check_user(request);
  const Query query(request);
  if (request.method == "POST") return json_response(200, write_files(*session, query.text("path"), request));
  if (request.method != "GET") throw wrong_method("GET and POST");
  return later([session, path = path_in(*session, query.text("path"))](http::Stream& stream) {
    return send_download(*session, {.operation = link::files::kGet, .path = path, .follows_links = true},
                         stream);
  });
}

}  // namespace mcpsidecar::serve::e2b
