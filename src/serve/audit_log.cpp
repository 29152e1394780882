#include "mcpsidecar/serve/audit_log.hpp"

#include <fmt/format.h>

#include <set>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/base/units.hpp"
#include "mcpsidecar/record/key.hpp"

namespace mcpsidecar::serve {
namespace {

fs::path prepare_path(const Config& config, const std::string& server_id) {
  fs::path path = config.audit_log;
  if (path.empty())
    path =
        state_directory("serve") / fmt::format("audit-{}-{}.jsonl", utc_timestamp().substr(0, 10), server_id);
  make_directories(path.parent_path());
  log::status("auditing to {}", path.string());
  // Rotation replaces the name, so it has to be the file's own and not a link's.
  return fs::weakly_canonical(path);
}

}  // namespace

AuditLog::AuditLog(const Config& config, const std::string& server_id)
    : path_(prepare_path(config, server_id)),
      file_size_(config.audit_file_size),
      files_kept_(config.audit_files_kept),
      journal_(path_, [](const Json& /*event*/) {}, [](const Json& /*event*/) {}, record::own_key()) {}

void AuditLog::append(std::string_view event, Json fields) {
  try {
    if (journal_.rotate(file_size_) && files_kept_ != 0) remove_oldest_files();
  } catch (const std::exception& error) {
    if (!has_warned_.exchange(true)) log::warning("the audit log can't be rotated: {}", error.what());
  }
  try {
    journal_.append(event, std::move(fields));
    is_failing_ = false;
  } catch (const std::exception&) {
    is_failing_ = true;
    throw;
  }
}

std::optional<std::string> AuditLog::trouble() try {
  if (is_failing_) append("audit_resumed", Json::object());
  return std::nullopt;
} catch (const std::exception& error) {
  return error.what();
}

void AuditLog::remove_oldest_files() const {
  // By time first, since the numbers start again if the log itself is deleted.
  std::set<std::pair<fs::file_time_type, fs::path>> rotated;
  for (const fs::path& file : record::rotated_files(path_)) rotated.emplace(fs::last_write_time(file), file);
  while (rotated.size() > files_kept_) fs::remove(rotated.extract(rotated.begin()).value().second);
}

}  // namespace mcpsidecar::serve
