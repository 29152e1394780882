#include "mcpsidecar/record/stored_run.hpp"

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/base/units.hpp"
#include "mcpsidecar/record/run_record.hpp"

namespace mcpsidecar::record {

StoredRun::StoredRun(const fs::path& run_directory)
    : directory(real_path(run_directory)),
      metadata(parse_json(read_file(directory / "run-metadata.json")).value_or(Json())) {
  if (!metadata.is_object())
    throw Error("read", near_path(directory).string(), "its run-metadata.json is damaged");
  if (member(metadata, "format_version") > kFormatVersion)
    throw Error("read", near_path(directory).string(), "a later mcpsidecar wrote it");
}

std::string StoredRun::id() const {
  const std::string container = text_member(metadata, "container_name");
  const std::string_view id = split_once(split_once(container, '-').second, '-').first;
  return is_word(id, "") ? std::string(id) : "";
}

std::vector<fs::path> run_directories(const fs::path& base) {
  std::vector<fs::path> found;
  std::error_code none;
  for (const auto& entry : fs::directory_iterator(base / "runs", none)) {
    if (entry.path().filename().string().starts_with("run-") &&
        fs::exists(entry.path() / "run-metadata.json", none))
      found.push_back(entry);
  }
  std::ranges::sort(found);
  return found;
}

fs::path find_run(const fs::path& base, const std::string& name) {
  if (name.empty() || name == "latest") {
    std::vector<fs::path> runs = run_directories(base);
    // A repository could ship a made-up record, dated so that it always comes last.
    const std::string now = run_name(std::chrono::system_clock::now() + std::chrono::seconds(1));
    std::erase_if(runs, [&](const fs::path& run) { return run.filename().string() > now; });
    if (runs.empty())
      throw Error("", "", "there is no run in " + (base / "runs").string(),
                  "name a run's folder, or its --base-directory");
    return real_path(runs.back());
  }
  for (const fs::path& candidate : {base / "runs" / name, base / "runs" / ("run-" + name), fs::path(name)}) {
    std::error_code none;
    if (fs::exists(candidate / "run-metadata.json", none)) return real_path(candidate);
  }
  throw Error("", name, "there is no such run",
              "a run is named by its folder, such as run-2026-01-31-09-05-00, or `latest`; paths and "
              "commands go after `--`");
}

}  // namespace mcpsidecar::record
