#include "mcpsidecar/record/journal.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <fstream>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/scope_guard.hpp"
#include "mcpsidecar/base/text.hpp"
#include "mcpsidecar/base/units.hpp"
#include "mcpsidecar/crypto/hash.hpp"
#include "mcpsidecar/record/chain.hpp"

namespace mcpsidecar::record {
namespace {

void erase_chain_members(Json& event) {
  for (const std::string_view name : kChainMembers) event.erase(name);
}

}  // namespace

LineFile::LineFile(fs::path path, Kind kind) : path_(std::move(path)), kind_(kind) {
  if (fs::exists(path_) && !fs::is_regular_file(path_))
    throw Error("keep a log in", path_.string(), "it is not a regular file");
  fd_ = open_file(path_, O_WRONLY | O_CREAT | O_APPEND);
}

size_t LineFile::append(const Json& value) {
  std::string line = to_text(value) + "\n";
  return append_made([&](Bytes /*end*/, bool /*replaced*/) { return std::move(line); });
}

size_t LineFile::append_made(const std::function<std::string(Bytes, bool)>& make) {
  std::string line;
  struct stat status{};
  const auto lock = [&] {
    if (kind_ != Kind::kExclusive) ::flock(fd_.get(), LOCK_EX);
    if (::fstat(fd_.get(), &status) != 0) throw system_error("write", path_.string());
  };
  lock();
  // A file that was deleted would take the line and keep nothing, and one that was rotated must not grow.
  bool replaced = false;
  for (struct stat named{};
       status.st_nlink == 0 ||
       (kind_ == Kind::kRotated && ::stat(path_.c_str(), &named) == 0 && named.st_ino != status.st_ino);
       replaced = true) {
    fd_ = open_file(path_, O_WRONLY | O_CREAT | O_APPEND);
    lock();
  }
  const off_t end = status.st_size;
  std::exception_ptr failure;
  try {
    line = make(static_cast<Bytes>(end), replaced);
    write_all(fd_.get(), line, path_.string());
  } catch (const std::exception&) {
    failure = std::current_exception();
    std::ignore = ::ftruncate(fd_.get(), end);
  }
  if (kind_ != Kind::kExclusive) ::flock(fd_.get(), LOCK_UN);
  if (failure) std::rethrow_exception(failure);
  return line.size();
}

std::function<void(const Json&)> appender(const fs::path& path) {
  return [file = std::make_shared<LineFile>(path)](const Json& value) { file->append(value); };
}

void read_lines(const fs::path& path, const std::function<void(const Json&)>& visit) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (const auto value = parse_json(line, kMaxEventDepth); value && value->is_object()) visit(*value);
  }
}

void mask_event(Json& fields, const Redactor& redactor) {
  for (const auto& [name, value] : fields.items()) {
    // The sidecar cuts these short, perhaps in the middle of a secret that only the host knows.
    if (std::string held;
        (name == "result_preview" || name == "error") && value.is_string() && !redactor.empty()) {
      const std::string start = redactor.piece(value.get_ref<const std::string&>(), held);
      if (held.size() >= Redactor::kShortestSecret) value = start + "[REDACTED]";
    }
    if (name != "timestamp_utc" && name != "call" && name != "client" && name != "type")
      redactor.apply(value);
  }
}

// The width of the number in a rotated file's name, so that names sort by age.
constexpr size_t kRotationDigits = 12;

std::set<fs::path> rotated_files(const fs::path& journal) {
  std::set<fs::path> files;
  for (const fs::path& file : fs::directory_iterator(fs::absolute(journal).parent_path())) {
    const std::string suffix = file.extension().string();
    if (file.stem() == journal.filename() && suffix.size() == kRotationDigits + 1 &&
        parse_unsigned(suffix.substr(1)))
      files.insert(file);
  }
  return files;
}

Journal::Journal(const fs::path& path, View view, const View& replay, std::optional<SigningKey> key)
    : file_(path, key ? LineFile::Kind::kRotated : LineFile::Kind::kExclusive),
      view_(std::move(view)),
      key_(std::move(key)) {
  catch_up(replay);
}

void Journal::catch_up(const View& replay) {
  std::ifstream file(file_.path());
  file.seekg(static_cast<std::streamoff>(end_));
  std::optional<std::string> last;
  for (std::string line; std::getline(file, line); last = std::move(line)) {
    // Another writer may be in the middle of this line, so it is read again next time.
    torn_ = file.eof();
    if (!torn_) end_ += line.size() + 1;
    auto event = parse_json(line, kMaxEventDepth);
    if (!event || !event->is_object()) continue;
    if (const Json& number = member(*event, "seq"); number.is_number_unsigned())
      sequence_ = std::max(sequence_, number.get<std::uint64_t>());
    erase_chain_members(*event);
    replay(*event);
  }
  if (last) previous_ = sha256_hex(*last);
  follows_own_ = false;
}

void Journal::follow_others(Bytes end, bool replaced) {
  if (replaced) end_ = 0;
  if (end > end_) catch_up([](const Json& /*of_another*/) {});
}

std::string Journal::next_line(std::string_view event, Json& fields) const {
  erase_chain_members(fields);
  fields["event"] = event;
  if (!fields.contains("timestamp_utc")) fields["timestamp_utc"] = utc_timestamp();
  fields["seq"] = sequence_ + 1;
  if (!key_) return to_text(fields);
  fields["prev"] = previous_;
  if (!follows_own_) fields["key"] = key_->text();
  return signed_line(fields, *key_);
}

bool Journal::rotate(Bytes limit) {
  const std::scoped_lock lock(mutex_);
  if (end_ < limit) return false;
  bool rotated = false;
  file_.append_made([&](Bytes end, bool replaced) {
    follow_others(end, replaced);
    if (end < limit) return "";
    // A link and then a rename, so that the path always names a whole log.
    const fs::path older = fmt::format("{}.{:0{}}", file_.path().string(), sequence_, kRotationDigits);
    if (::link(file_.path().c_str(), older.c_str()) != 0) throw system_error("create", older.string());
    const ScopeGuard undo([&] {
      if (!rotated) ::unlink(older.c_str());
    });
    follows_own_ = false;
    Json fields{{"file", older.filename().string()}};
    replace_file(file_.path(), [&](int draft) {
      ::fchmod(draft, static_cast<mode_t>(fs::status(older).permissions()));
      write_all(draft, next_line(kLogContinued, fields) + "\n", file_.path().string());
    });
    rotated = true;
    return "";
  });
  return rotated;
}

void Journal::append(std::string_view event, Json fields) {
  const std::scoped_lock lock(mutex_);
  std::string line;
  Bytes start = 0;
  const size_t written = file_.append_made([&](Bytes end, bool replaced) {
    follow_others(end, replaced);
    start = end;
    line = next_line(event, fields);
    // A kill in the middle of a write leaves part of a line, which this one must not join.
    return (torn_ ? "\n" : "") + line + "\n";
  });
  if (key_) previous_ = sha256_hex(line);
  end_ = start + written;
  size_ += written;
  torn_ = false;
  follows_own_ = true;
  ++sequence_;
  if (key_) erase_chain_members(fields);
  view_(fields);
}

std::uint64_t Journal::records() const {
  const std::scoped_lock lock(mutex_);
  return sequence_;
}

Bytes Journal::size() const {
  const std::scoped_lock lock(mutex_);
  return size_;
}

}  // namespace mcpsidecar::record
