#pragma once

#include "mcpsidecar/workspace/archive.hpp"

namespace mcpsidecar::workspace {

// What is kept for one project in the state directory, where no sandbox and no shared record has it: its
// caches, and the home folders of its latest runs. Each is a tar.
class Shelf {
 public:
  static constexpr size_t kHomes = 10;

  explicit Shelf(const fs::path& project);

  [[nodiscard]] fs::path cache(const std::string& name) const { return folder_ / "caches" / (name + ".tar"); }
  [[nodiscard]] fs::path home(const std::string& run_id) const {
    return folder_ / "homes" / (run_id + ".tar");
  }

  // Makes `file` of `changes` laid over `earlier`, which may be null. It is replaced in one step.
  static void store(const fs::path& file, const Archive* earlier, const Archive& changes);
  void forget_old_homes() const;
  // Returns the bytes that were freed.
  [[nodiscard]] Bytes clear() const;

 private:
  fs::path folder_;
};

}  // namespace mcpsidecar::workspace
