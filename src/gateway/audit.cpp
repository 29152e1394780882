#include "mcpsidecar/gateway/audit.hpp"

#include <fmt/format.h>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/mcp/protocol.hpp"
#include "mcpsidecar/record/call_log.hpp"

namespace mcpsidecar::gateway {
namespace {

constexpr size_t kPreviewLength = 500;
constexpr size_t kMaxErrorLength = 2000;

void store(const Recorder& recorder, std::string_view event, Json fields, std::string_view consequence) {
  try {
    recorder(event, std::move(fields));
  } catch (const std::exception& error) {
    log::report(error);
    throw mcp::RpcError(mcp::code::kInternalError,
                        fmt::format("The audit log can't be written, so {}", consequence));
  }
}

}  // namespace

AuditedCall::AuditedCall(const Recorder& recorder, const std::string& type, const std::string& name,
                         const Json& arguments)
    : recorder_(recorder) {
  store(recorder_, record::kCallIntent,
        {{"call", id_}, {"type", type}, {type, name}, {"arguments", arguments}}, "the call was not made");
}

void AuditedCall::succeeded(std::string_view result) const {
  finish({{"success", true},
          {"result_length", text_length(result)},
          {"result_preview", text_prefix(result, kPreviewLength)}});
}

void AuditedCall::failed(std::string_view error_type, std::string_view error) const {
  finish({{"success", false}, {"error_type", error_type}, {"error", text_prefix(error, kMaxErrorLength)}});
}

void AuditedCall::finish(Json fields) const {
  fields["call"] = id_;
  fields["duration_ms"] = std::chrono::duration_cast<Milliseconds>(Clock::now() - started_).count();
  store(recorder_, record::kCallResult, std::move(fields), "the call's result is withheld");
}

}  // namespace mcpsidecar::gateway
