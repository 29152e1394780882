#include "mcpsidecar/gateway/control.hpp"

#include <unistd.h>

#include <deque>
#include <future>
#include <mutex>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/gateway/gateway.hpp"
#include "mcpsidecar/link/frame.hpp"
#include "mcpsidecar/mcp/transports.hpp"
#include "mcpsidecar/policy/layout.hpp"

namespace mcpsidecar::gateway {
namespace {

constexpr int kFromHost = static_cast<int>(link::Channel::kControlIn);
constexpr int kToHost = static_cast<int>(link::Channel::kControlOut);

policy::Catalogue catalogue_in(const Json& configuration) {
  policy::Catalogue catalogue;
  for (const Json& each : configuration.at("upstreams"))
    catalogue.upstreams.push_back({each.at(0), each.at(1)});
  for (const Json& each : configuration.at("tools"))
    catalogue.tools.push_back({each.at(0), each.at(1), each.at(2), each.at(3)});
  for (const Json& each : configuration.at("resources")) {
    catalogue.resources[each.at(0)] = base64_decode(each.at(1).get<std::string>()).value_or("");
  }
  return catalogue;
}

// Sends events to the host, and holds each sender until the host has stored its event.
class HostJournal {
 public:
  void record(std::string_view event, Json fields) {
    fields["event"] = event;
    const std::string line = to_text(fields) + "\n";
    std::future<bool> stored;
    {
      const std::scoped_lock one_writer(writing_);
      {
        const std::scoped_lock lock(mutex_);
        stored = waiting_.emplace_back().get_future();
      }
      write_all(kToHost, line, "to the host");
    }
    if (!stored.get()) throw Error("record", "a call", "the host couldn't store it");
  }

  void answer(bool stored) {
    const std::scoped_lock lock(mutex_);
    if (waiting_.empty()) return;
    waiting_.front().set_value(stored);
    waiting_.pop_front();
  }

 private:
  std::mutex writing_;
  std::mutex mutex_;
  std::deque<std::promise<bool>> waiting_;
};

}  // namespace

std::string configuration_line(const policy::Catalogue& catalogue, const std::string& ca_bundle_pem) {
  Json line{{"ca_bundle", ca_bundle_pem},
            {"upstreams", Json::array()},
            {"tools", Json::array()},
            {"resources", Json::array()}};
  for (const auto& each : catalogue.upstreams)
    line["upstreams"].push_back(Json::array({each.name, each.url}));
  for (const auto& each : catalogue.tools)
    line["tools"].push_back(Json::array({each.name, each.definition, each.upstream, each.constant}));
  for (const auto& [path, content] : catalogue.resources)
    line["resources"].push_back(Json::array({path, base64_encode(content)}));
  return to_text(line) + "\n";
}

int serve_in_sandbox() {
  HostJournal journal;
  std::optional<Gateway> gateway;
  std::optional<http::Server> server;
  LineSplitter lines(kMaxControlLine, [&](std::string_view line, bool /*whole*/) {
    const Json message = Json::parse(line);
    if (gateway) {
      journal.answer(member(message, "stored") == true);
      return;
    }
    gateway.emplace(catalogue_in(message), message.at("ca_bundle"),
                    [&](std::string_view event, Json fields) { journal.record(event, std::move(fields)); });
    server.emplace(
        http::ServerOptions{
            .host = "0.0.0.0", .port = policy::layout::kSidecarPort, .max_body = mcp::kMaxRequestSize},
        mcp::http_handler(*gateway, {.hosts = {policy::layout::kSidecarHost}}));
    log::status("serving MCP on port {}", server->port());
  });
  for (std::string bytes; !(bytes = read_some(kFromHost).value_or("")).empty();) lines.feed(bytes);
  // With the host gone nothing can be recorded, and requests that wait for it would never end.
  ::_exit(0);
}

}  // namespace mcpsidecar::gateway
