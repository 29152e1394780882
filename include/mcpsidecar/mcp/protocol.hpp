#pragma once

#include <array>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/json.hpp"
#include "mcpsidecar/base/units.hpp"

// JSON-RPC, and the names that MCP's revisions share.
namespace mcpsidecar::mcp {

// Stateless: each request names its revision.
inline constexpr std::string_view kModern = "2026-07-28";
// These begin with `initialize`. Newest first.
inline constexpr std::array<std::string_view, 4> kHandshakeRevisions{"2025-11-25", "2025-06-18", "2025-03-26",
                                                                     "2024-11-05"};
// What a request over HTTP means if it names none. Also the only revision with batches.
inline constexpr std::string_view kAssumedRevision = "2025-03-26";

bool is_handshake_revision(std::string_view revision);

inline constexpr Bytes kMaxRequestSize = 4 * kMiB;
inline constexpr Bytes kMaxResponseSize = 16 * kMiB;

namespace meta {
inline constexpr const char* kProtocolVersion = "io.modelcontextprotocol/protocolVersion";
inline constexpr const char* kClientCapabilities = "io.modelcontextprotocol/clientCapabilities";
inline constexpr const char* kClientInfo = "io.modelcontextprotocol/clientInfo";
inline constexpr const char* kServerInfo = "io.modelcontextprotocol/serverInfo";
}  // namespace meta

namespace code {
inline constexpr int kParseError = -32700;
inline constexpr int kInvalidRequest = -32600;
inline constexpr int kMethodNotFound = -32601;
inline constexpr int kInvalidParams = -32602;
inline constexpr int kInternalError = -32603;
// Handshake revisions only: the modern one uses kInvalidParams.
inline constexpr int kResourceNotFound = -32002;
inline constexpr int kHeaderMismatch = -32020;
inline constexpr int kUnsupportedVersion = -32022;
}  // namespace code

// An Error that travels as a JSON-RPC error.
class RpcError : public Error {
 public:
  RpcError(int error_code, std::string message, Json error_data = nullptr)
      : Error("", "", std::move(message)), code(error_code), data(std::move(error_data)) {}

  int code;
  Json data;
};

Json result_message(const Json& id, Json result);
// A null `id` is left out.
Json error_message(const Json& id, const RpcError& error);

Json implementation_info(std::string_view name);
Json text_result(std::string_view text, bool is_error = false);

// Keeps what `revision` allows of a tool's result. Content of a later kind becomes text.
Json conform_tool_result(const Json& result, std::string_view revision);

// Mcp-Name and Mcp-Param-* values that a header can't hold travel in base64.
std::string encode_header_value(const std::string& value);
bool header_value_is(std::string_view received, const std::string& expected);

}  // namespace mcpsidecar::mcp
