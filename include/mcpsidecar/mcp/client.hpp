#pragma once

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "mcpsidecar/base/fd.hpp"
#include "mcpsidecar/base/http.hpp"
#include "mcpsidecar/mcp/protocol.hpp"

namespace mcpsidecar::mcp {

// A client of one server over streamable HTTP, in whichever revision that speaks. It connects at the first
// call, and again after a failure. Safe to share between threads.
class HttpClient {
 public:
  HttpClient(const Url& url, const http::ClientOptions& options);

  // Never sent twice. Throws RpcError for the server's own errors, and Error for the rest.
  Json call_tool(const std::string& name, const Json& arguments);

 private:
  struct Session {
    std::string revision;
    std::string id;
    // For each tool, the arguments that a modern server wants repeated as headers.
    std::map<std::string, std::map<std::string, Json::json_pointer>> mirrored;
  };
  struct Answer {
    http::Response head;
    // The response to our request; null if the body had none.
    Json message;
  };

  std::shared_ptr<const Session> session();
  std::optional<Session> discover();
  Session shake_hands();
  void learn_mirrored_arguments(Session& session);

  Answer post(const Session& session, const Json& message, http::Headers headers = {});
  Answer request(const Session& session, const std::string& method, Json params, http::Headers headers = {});
  [[nodiscard]] Json result_of(const Answer& answer) const;

  Url url_;
  http::Client http_;
  std::atomic<std::uint64_t> next_id_{1};
  std::mutex mutex_;
  std::shared_ptr<const Session> session_;
  Deadline last_used_;
};

}  // namespace mcpsidecar::mcp
