#include "mcpsidecar/record/journal.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/error.hpp"

namespace mcpsidecar::record {

LineFile::LineFile(fs::path path) : path_(std::move(path)) {
  if (fs::exists(path_) && !fs::is_regular_file(path_))
    throw Error("keep a log in", path_.string(), "it is not a regular file");
  fd_ = open_file(path_, O_WRONLY | O_CREAT | O_APPEND);
}

size_t LineFile::append(const Json& value) {
  const std::string line = to_text(value) + "\n";
  struct stat status{};
  const auto lock = [&] {
    ::flock(fd_.get(), LOCK_EX);
    if (::fstat(fd_.get(), &status) != 0) throw system_error("write", path_.string());
  };
  lock();
  // A file that was deleted would take the line and keep nothing.
  if (status.st_nlink == 0) {
    fd_ = open_file(path_, O_WRONLY | O_CREAT | O_APPEND);
    lock();
  }
  const off_t end = status.st_size;
  std::exception_ptr failure;
  try {
    write_all(fd_.get(), line, path_.string());
  } catch (const Error&) {
    failure = std::current_exception();
    std::ignore = ::ftruncate(fd_.get(), end);
  }
  ::flock(fd_.get(), LOCK_UN);
  if (failure) std::rethrow_exception(failure);
  return line.size();
}

void read_lines(const fs::path& path, const std::function<void(const Json&)>& visit) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (const auto value = parse_json(line, kMaxEventDepth); value && value->is_object()) visit(*value);
  }
}

Journal::Journal(const fs::path& path, View view, const View& replay) : file_(path), view_(std::move(view)) {
  // A kill in the middle of a write leaves part of a line, which the next event must not join.
  if (std::ifstream text(path); text.seekg(-1, std::ios::end) && text.get() != '\n')
    std::ofstream(path, std::ios::app) << '\n';
  read_lines(path, [&](const Json& event) {
    sequence_ = event.value("seq", sequence_);
    replay(event);
  });
}

void Journal::append(std::string_view event, Json fields) {
  const std::scoped_lock lock(mutex_);
  fields["event"] = event;
  fields["seq"] = sequence_ + 1;
  if (!fields.contains("timestamp_utc")) fields["timestamp_utc"] = utc_timestamp();
  size_ += file_.append(fields);
  ++sequence_;
  view_(fields);
}

Bytes Journal::size() const {
  const std::scoped_lock lock(mutex_);
  return size_;
}

}  // namespace mcpsidecar::record
