#include "mcpsidecar/report/page.hpp"

#include <fmt/format.h>

#include "mcpsidecar/base/embedded.hpp"
#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/report/text.hpp"
#include "mcpsidecar/workspace/diff.hpp"

namespace mcpsidecar::report {
namespace {

// These limits keep the page quick to open. The page says what it leaves out.
constexpr size_t kMostMoments = 200'000;
constexpr Bytes kMaxTimeline = 64 * kMiB;
constexpr size_t kMaxDetail = 4096;
constexpr size_t kMaxDiff = 2 * kMiB;
constexpr size_t kMaxPreview = 32 * kKiB;
constexpr size_t kMostPreviews = 50;

// In a script element, only "<" could begin anything but text.
std::string inert(std::string_view json) {
  std::string text;
  for (const char c : json) c == '<' ? text += "\\u003c" : text += c;
  return text;
}

class Rows {
 public:
  void add(const TimelineEntry& moment) {
    // Refusals have room of their own, so that a flood of other calls can't hide one.
    Room& room = moment.status == "refused" ? for_refusals_ : for_others_;
    if (room.moments == kMostMoments) {
      ++left_out;
      return;
    }
    ++room.moments;
    const std::string detail = room.bytes < kMaxTimeline ? to_text(moment.record) : "";
    const std::string row = to_text(
        Json::array({text_member(moment.record, "timestamp_utc"), moment.kind, moment.status, moment.subject,
                     moment.note, member(moment.record, "duration_ms"), text_prefix(detail, kMaxDetail)}));
    room.bytes += row.size();
    text.append(text.empty() ? "" : ",\n").append(row);
  }

  std::string text;
  size_t left_out = 0;

 private:
  struct Room {
    size_t moments = 0;
    Bytes bytes = 0;
  };
  Room for_refusals_;
  Room for_others_;
};

Json diff_of(const record::StoredRun& run) {
  std::string text;
  bool cut = false;
  try {
    const workspace::Changes changes = workspace::Changes::load(run.directory);
    for (const workspace::Change& change : changes.list) {
      if (!cut)
        workspace::write_diff(changes, {&change}, workspace::Style::kSafe,
                              [&](std::string_view patch) { text += patch; });
      cut = text.size() > kMaxDiff;
    }
  } catch (const Error&) {
    return nullptr;  // The digest says why.
  }
  return {{"text", text.substr(0, kMaxDiff)}, {"cut", cut}};
}

// The end of a stream, since that is where a failure is.
Json stream_of(const record::StoredRun& run, const char* name) {
  std::error_code none;
  const Bytes size = fs::file_size(run.directory / name, none);
  if (none || size == 0) return nullptr;
  return {{"name", name},
          {"size", size},
          {"text", run.read(name, kMaxPreview, size - std::min<Bytes>(size, kMaxPreview))},
          {"cut", size > kMaxPreview}};
}

}  // namespace

std::string page_of(const record::StoredRun& run, const std::optional<PublicKey>& key) {
  Rows rows;
  Json data = digest_of(run, key, [&](const TimelineEntry& moment) { rows.add(moment); });
  size_t previews = 0;
  for (Json& file : data["output"]["files"]) {
    const std::string text =
        previews < kMostPreviews ? run.read("output/" + text_member(file, "path"), kMaxPreview) : "";
    if (text.empty() || text.find('\0') != std::string::npos) continue;
    ++previews;
    file.update({{"text", text}, {"cut", file["size"] > kMaxPreview}});
  }
  data.erase("directory");
  data.update({{"clean", is_clean(data)},
               {"command", command_line(data["command"])},
               {"left_out", rows.left_out},
               {"diff", diff_of(run)},
               {"replay_difference", run.read("replay-difference.diff", kMaxDiff)},
               {"streams",
                {stream_of(run, "setup.txt"), stream_of(run, "stdout.txt"), stream_of(run, "stderr.txt")}}});
  return fmt::format(fmt::runtime(embedded_file("src/report/assets/page.html")),
                     fmt::arg("nonce", random_hex(16)),
                     fmt::arg("style", embedded_file("src/report/assets/page.css")),
                     fmt::arg("script", embedded_file("src/report/assets/page.js")),
                     fmt::arg("run", inert(to_text(data))), fmt::arg("moments", inert(rows.text)));
}

}  // namespace mcpsidecar::report
