#include "mcpsidecar/record/output_mirror.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>

#include "mcpsidecar/link/frame.hpp"

namespace mcpsidecar::record {
namespace {

using link::FileChange;

bool is_plain_relative(std::string_view path) {
  const auto parts = split(path, '/');
  return !parts.empty() && path.size() <= FileChange::kMaxOutputPath &&
         parts.size() <= FileChange::kMaxOutputDepth &&
         parts.size() == static_cast<size_t>(std::ranges::count(path, '/')) + 1 &&
         path.find('\0') == std::string_view::npos &&
         std::ranges::none_of(parts, [](std::string_view part) { return part == "." || part == ".."; });
}

}  // namespace

OutputMirror::OutputMirror(fs::path root, Bytes max_bytes, std::uint64_t max_files)
    : root_(std::move(root)), max_bytes_(max_bytes), max_files_(max_files) {
  make_directories(root_);
  root_fd_ = open_file(root_, O_PATH | O_DIRECTORY);
}

void OutputMirror::apply(const FileChange& change) {
  if (!is_plain_relative(change.path)) throw link::violation("an output path leads outside its folder");
  const std::string path(change.path);
  const auto known = sizes_.find(path);
  if (change.operation == FileChange::Operation::kResize) {
    resize(path, change.number);
  } else if (change.operation == FileChange::Operation::kRemove && known != sizes_.end()) {
    remove(path);
  } else if (change.operation == FileChange::Operation::kWrite && known != sizes_.end() &&
             change.number + change.data.size() <= known->second) {
    const Fd file = open_beneath(root_fd_.get(), path, O_WRONLY);
    if (!file) throw system_error("write", (root_ / path).string());
    write_all_at(file.get(), change.data, change.number, (root_ / path).string());
  } else {
    throw link::violation("an output change is not one that a supervisor sends");
  }
}

void OutputMirror::resize(const std::string& path, Bytes size) {
  const auto known = sizes_.find(path);
  const bool fresh = known == sizes_.end();
  const Bytes total = total_ - (fresh ? 0 : known->second) + size;
  if (total > max_bytes_ || (fresh && sizes_.size() >= max_files_))
    throw link::violation("the output is past its limit");
  const Fd file = open_beneath(root_fd_.get(), path, O_WRONLY | O_CREAT);
  if (!file || ::ftruncate(file.get(), static_cast<off_t>(size)) != 0)
    throw system_error("write", (root_ / path).string());
  sizes_[path] = size;
  total_ = total;
}

void OutputMirror::remove(const std::string& path) {
  total_ -= sizes_.extract(path).mapped();
  ::unlinkat(root_fd_.get(), path.c_str(), 0);
  // An empty folder would stand in the way of a file that takes its name.
  fs::path folder = fs::path(path).parent_path();
  while (!folder.empty() && ::unlinkat(root_fd_.get(), folder.c_str(), AT_REMOVEDIR) == 0)
    folder = folder.parent_path();
}

}  // namespace mcpsidecar::record
