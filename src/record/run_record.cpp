#include "mcpsidecar/record/run_record.hpp"

#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>

#include "mcpsidecar/base/error.hpp"

namespace mcpsidecar::record {
namespace {

constexpr const char* kMetadata = "run-metadata.json";
// Holds room on the disk for the outcome, and is removed to make way for it.
constexpr const char* kReserve = ".reserve";
constexpr const char* kJournal = "events.jsonl";

constexpr const char* kEgressLog = "egress.jsonl";

struct CallFile {
  const char* service;
  CallKind kind;
  const char* name;
};
constexpr std::array<CallFile, 3> kCallFiles{{{"mcp", kMcpCall, "mcp-sidecar-tool-calls.jsonl"},
                                              {"model", kModelCall, "model-calls.jsonl"},
                                              {"credentials", kApiCall, "api-calls.jsonl"}}};

// Runs every step, even on a full disk, and then throws the first failure.
void run_all(std::initializer_list<std::function<void()>> steps) {
  std::exception_ptr first;
  for (const auto& step : steps) {
    try {
      step();
    } catch (const std::exception&) {
      if (!first) first = std::current_exception();
    }
  }
  if (first) std::rethrow_exception(first);
}

}  // namespace

std::string run_name(std::chrono::system_clock::time_point start) {
  std::string stamp = utc_timestamp(start).substr(0, 19);
  std::ranges::replace_if(stamp, [](char c) { return c == 'T' || c == ':'; }, '-');
  return "run-" + stamp;
}

fs::path create_run_directory(const fs::path& base) {
  make_directories(base / "runs");
  const fs::path runs = fs::canonical(base / "runs");
  if (!fs::exists(runs / ".gitignore")) write_file(runs / ".gitignore", "*\n");
  const std::string name = run_name(std::chrono::system_clock::now());
  for (int n = 1;; ++n) {
    fs::path directory = runs / (n == 1 ? name : fmt::format("{}-{:03}", name, n));
    if (::mkdir(directory.c_str(), 0700) == 0) return directory;
    if (errno != EEXIST) throw system_error("create", directory.string());
  }
}

RunRecord::RunRecord(fs::path directory, Json metadata)
    : directory_(std::move(directory)), metadata_(std::move(metadata)) {
  update_metadata({{"format_version", kFormatVersion}, {"outcome", nullptr}, {"exit_code", nullptr}});
  write(kReserve, std::string(64 * kKiB, ' '));
  // A record without `sidecar_serves` has a sidecar only for MCP.
  const bool has_sidecar = !member(metadata_, "mcp_sidecar_container_name").is_null();
  const Json serves = metadata_.value("sidecar_serves", has_sidecar ? Json::array({"mcp"}) : Json::array());
  for (const auto& [service, kind, name] : kCallFiles) {
    if (std::find(serves.begin(), serves.end(), service) != serves.end())
      calls_.try_emplace(service, kind, directory_ / name);
  }
  if (!member(metadata_, "gateway_container_name").is_null()) egress_.emplace(directory_ / kEgressLog);
  const Journal::View view = [this](const Json& event) { show(event); };
  journal_ = std::make_unique<Journal>(directory_ / kJournal, view, view);
}

void RunRecord::show(const Json& event) {
  for (auto& [service, log] : calls_) log.add(event);
  if (text_member(event, "event") == kLockDrift) {
    const auto quoted = [&](const char* key) { return printable(text_prefix(text_member(event, key), 128)); };
    drift_.add(fmt::format("{} of {} ({})", quoted("tool"), quoted("server"), quoted("change")));
  }
  if (egress_) egress_->add(event);
}

void RunRecord::write(const std::string& name, std::string_view content) const {
  write_file(directory_ / name, content);
}

void RunRecord::update_metadata(const Json& fields) {
  metadata_.update(fields);
  write(kMetadata, to_document(metadata_));
}

void RunRecord::finish(const Ending& ending) {
  const Json fields{{"outcome", name_of(ending.outcome)},
                    {"exit_code", ending.exit_code ? Json(*ending.exit_code) : Json()},
                    {"detail", ending.detail}};
  const fs::path answer = directory_ / "output/answer.txt";
  run_all({[&] { fs::remove(directory_ / kReserve); }, [&] { update_metadata(fields); },
           [&] {
             for (auto& [service, log] : calls_) log.finish_open_calls(*journal_);
           },
           [&] { journal_->append("run_end", fields); },
           [&] {
             if (fs::is_regular_file(fs::symlink_status(answer))) {
               fs::copy_file(answer, directory_ / "answer.txt", fs::copy_options::overwrite_existing);
             }
           }});
}

bool RunRecord::recover(const fs::path& directory) {
  auto metadata = parse_json(try_read_file(directory / kMetadata).value_or(""));
  if (!metadata || !metadata->is_object() || !member(*metadata, "outcome").is_null()) return false;
  for (const char* view : {kReserve, kEgressLog}) fs::remove(directory / view);
  for (const CallFile& view : kCallFiles) fs::remove(directory / view.name);
  RunRecord(directory, std::move(*metadata))
      .finish({Outcome::kInterrupted, std::nullopt,
               "mcpsidecar was killed; the output is that of the last sync"});
  return true;
}

}  // namespace mcpsidecar::record
