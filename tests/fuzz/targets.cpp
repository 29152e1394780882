#include "targets.hpp"

#include <fcntl.h>
#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "mcpsidecar/archive/tar.hpp"
#include "mcpsidecar/explain/explain.hpp"
#include "mcpsidecar/generate/image.hpp"
#include "mcpsidecar/generate/record_files.hpp"
#include "mcpsidecar/generate/squid.hpp"
#include "mcpsidecar/http/multipart.hpp"
#include "mcpsidecar/link/frame.hpp"
#include "mcpsidecar/link/messages.hpp"
#include "mcpsidecar/mcp/message_text.hpp"
#include "mcpsidecar/mcp/normalize.hpp"
#include "mcpsidecar/mcp/server_transports.hpp"
#include "mcpsidecar/mcp/sse.hpp"
#include "mcpsidecar/record/egress_log.hpp"
#include "mcpsidecar/sidecar/gateway.hpp"
#include "mcpsidecar/sidecar/inference.hpp"
#include "mcpsidecar/sidecar/meter.hpp"
#include "mcpsidecar/workspace/archive.hpp"
#include "support.hpp"

namespace mcpsidecar::fuzz {
namespace {

template <typename... Messages>
void decode_as(std::string_view payload) {
  (may_refuse([&] {
     const std::string encoded = Messages::decode(payload).encode();
     require(Messages::decode(encoded).encode() == encoded, "a message changes on its way");
   }),
   ...);
}

void link_frames(std::string_view bytes) {
  link::FrameDecoder decoder;
  may_refuse([&] {
    for (const std::string_view half : {bytes.substr(0, bytes.size() / 2), bytes.substr(bytes.size() / 2)}) {
      decoder.feed(half);
      while (const auto frame = decoder.next())
        decode_as<link::CheckReport, link::ExitReport, link::OutputReport, link::FileChange,
                  link::SandboxSettings, link::ExecRequest, link::TerminalSize, link::ConnectionEnds,
                  link::Resolution, link::Notice>(frame->payload);
    }
  });
}

// The default catalogue, less what needs an upstream.
sidecar::Gateway& sidecar() {
  static auto* const kGateway = [] {
    spec::Catalogue catalogue = spec::default_catalogue({});
    catalogue.servers.clear();
    std::erase_if(catalogue.tools, [](const auto& tool) { return !tool.server.empty(); });
    return new sidecar::Gateway(
        catalogue, {.recorder = [](std::string_view /*event*/, const Json& fields) { to_text(fields); }});
  }();
  return *kGateway;
}

// Each line is from a client, from an upstream, and for a model. The whole is also an event stream.
void json_rpc(std::string_view bytes) {
  static auto* const kServer = new mcp::Server(sidecar());
  const std::stop_source gone;
  std::stop_source(gone).request_stop();
  const mcp::Envelope envelope;
  for (const std::string_view line : split(bytes, '\n')) {
    const mcp::Accepted accepted = kServer->accept(line, envelope);
    if (const auto reply =
            accepted.answer({{}, accepted.quick ? std::stop_token() : gone.get_token()}).message)
      require(reply->is_array() || reply->contains("result") != reply->contains("error"),
              "a reply is neither a result nor an error");
    if (const auto value = parse_json(line))
      require(to_text(*value) == Json::parse(line).dump(), "nlohmann reads another value");
    const Json message = mcp::parse_server_message(line).value_or(Json());
    require(parse_json(mcp::message_text(message)) == mcp::without_order(message),
            "a message changes on its way");
    for (const std::string_view revision : {mcp::kModern, mcp::kHandshakeRevisions.back()}) {
      for (const char* method : {"tools/call", "resources/read", "prompts/get", "completion/complete"})
        may_refuse([&] { mcp::normalize_result(method, member(message, "result"), revision); });
      for (const mcp::List* list : mcp::kLists) mcp::normalize_entry(*list, message, revision);
      mcp::normalize_question(message, revision);
    }
    mcp::normalize_notification(text_member(message, "method"), member(message, "params"));
    may_refuse([&] {
      sidecar::Inference inference(line);
      inference.check({});
      require(parse_json(inference.asking_for_usage().value_or("{}")).has_value(),
              "the broker damaged a body");
    });
  }
  std::array<Strings, 2> events;
  mcp::SseParser([&](std::string_view data) { events[0].emplace_back(data); }).feed(bytes);
  mcp::SseParser by_byte([&](std::string_view data) { events[1].emplace_back(data); });
  for (const char& byte : bytes) by_byte.feed({&byte, 1});
  require(events[0] == events[1], "events depend on where a stream is cut");
  sidecar::Meter meter(true);
  meter.read_events(bytes);
  meter.finish_events();
  std::ignore = meter.usage();
}

void squid_log(std::string_view bytes) {
  auto fields = record::parse_squid_line(bytes, {{"10.0.0.4", "workload"}});
  if (!fields) return;
  (*fields)["event"] = record::kEgress;
  record::EgressLog log(
      [](const Json& each) { require(parse_json(to_text(each)).has_value(), "a record is no JSON"); });
  log.add(*fields);
  for (const std::string& line : log.totals().refused.lines(""))
    require(!has_control_characters(line), "a summary has a control character");
}

void spec(std::string_view bytes) {
  // A path would have it read this machine's files.
  static const TemporaryDirectory kEmpty;
  for (const char* key : {"source", "path", "requirements"}) {
    if (contains(bytes, key) && (contains(bytes, "/") || contains(bytes, "..") || contains(bytes, "~")))
      return;
  }
  may_refuse([&] {
    const policy::Policy policy = policy::resolve(spec::parse_spec(bytes, kEmpty.path() / "spec.toml"), {});
    explain::statements_of(policy);
    generate::resolved_profile(policy);
    std::ignore = generate::workload_recipe(policy.spec).dockerfile();
    if (policy.egress && policy.egress->servers.empty())
      generate::squid_conf(*policy.egress, {Cidr::of("10.213.0.0/28")}, {});
  });
}

void archive(std::string_view bytes) {
  const TemporaryDirectory top;
  const fs::path file = top.path() / "given.tar";
  write_file(file, bytes);
  make_directories(top.path() / "into");
  may_refuse([&] {
    extract_tar(open_file(file, O_RDONLY).get(), open_file(top.path() / "into", O_RDONLY | O_DIRECTORY).get(),
                kMiB);
  });
  require(std::distance(fs::directory_iterator(top.path()), {}) == 2, "an entry left its folder");
  may_refuse([&] {
    const workspace::Archive stored(file);
    for (const auto& entry : stored.entries())
      stored.version(entry).value().read([](std::string_view /*piece*/) {});
  });
}

// An upload through the E2B routes, in pieces of a few bytes.
void multipart(std::string_view bytes) {
  may_refuse([&] {
    const size_t whole = bytes.size();
    http::MultipartReader reader("multipart/form-data; boundary=edge", [&] {
      const std::string_view piece = bytes.substr(0, 7);
      bytes.remove_prefix(piece.size());
      return piece;
    });
    size_t size = 0;
    while (reader.next_part()) reader.read([&](std::string_view piece) { size += piece.size(); });
    require(size <= whole, "the parts are longer than the body");
  });
}

// The bytes that a workload sends to the sidecar's port.
void http_entry(std::string_view bytes) {
  static const auto* const kServer = new http::Server({}, mcp::http_handler(sidecar(), {}));
  send_and_finish(connect_to(kServer->port()), bytes);
}

}  // namespace

const std::map<std::string, Target>& targets() {
  static const std::map<std::string, Target> kTargets{{"link", link_frames},        {"json-rpc", json_rpc},
                                                      {"squid-log", squid_log},     {"spec", spec},
                                                      {"archive", archive},         {"http", http_entry},
                                                      {"connect", connect_request}, {"tls-name", tls_name},
                                                      {"git-packets", git_packets}, {"dns", dns_query},
                                                      {"multipart", multipart}};
  return kTargets;
}

}  // namespace mcpsidecar::fuzz
