#pragma once

#include "mcpsidecar/run/belongings.hpp"
#include "mcpsidecar/run/stage.hpp"

namespace mcpsidecar::run {

// Carries a workload's belongings into its sandbox, and what has changed back out.
class Porter {
 public:
  Porter(Stage& stage, const Belongings& belongings) : stage_(stage), belongings_(belongings) {}

  void carry_in();
  // Call once the workload's processes are gone. What can't be kept fails the run.
  void carry_out(Summary& summary);

 private:
  // `fill` adds the entries, and returns what later changes are measured against.
  workspace::Manifest unpack(const std::string& what, const std::string& folder,
                             const std::function<workspace::Manifest(workspace::Packer&)>& fill);
  std::vector<workspace::Changes::Left> fetch(const std::string& what, const std::string& folder,
                                              const workspace::Manifest& manifest, const fs::path& into);
  void keep_workspace(Summary& summary);
  void hide_from_git(const Strings& paths);
  void keep_commits(workspace::Changes& changes);
  // Returns false if there was nothing to keep.
  bool shelve(const std::string& what, const std::string& folder, const workspace::Manifest& manifest,
              const workspace::Archive* earlier, const fs::path& file);

  Stage& stage_;
  const Belongings& belongings_;
  // By the sandbox's folder.
  std::map<std::string, workspace::Manifest> manifests_;
};

}  // namespace mcpsidecar::run
