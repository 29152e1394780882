#include "mcpsidecar/session/output.hpp"

#include <fmt/format.h>

#include <bit>

#include "mcpsidecar/crypto/hash.hpp"

namespace mcpsidecar::session {
namespace {

constexpr Bytes kTranscriptSize = 256 * kKiB;

}  // namespace

void set_bytes(Json& object, const std::string& name, std::string_view bytes) {
  object[name] = bytes;
  if (Json::parse(to_text(object[name])) != object[name]) object[name + "_base64"] = base64_encode(bytes);
}

std::string take_unfinished(std::string& bytes) {
  for (size_t back = 1; back <= std::min<size_t>(3, bytes.size()); ++back) {
    const auto needed =
        static_cast<size_t>(std::countl_one(static_cast<unsigned char>(bytes[bytes.size() - back])));
    if (needed == 1) continue;
    if (needed <= back || needed > 4) break;
    std::string tail = bytes.substr(bytes.size() - back);
    bytes.erase(bytes.size() - back);
    return tail;
  }
  return {};
}

void Capture::add(link::Channel channel, std::string_view bytes) {
  Kept& kept = channel == link::Channel::kStdout ? stdout_ : stderr_;
  kept.size += bytes.size();
  const size_t room = std::min<Bytes>(limit_ - kept.start.size(), bytes.size());
  kept.start += bytes.substr(0, room);
  kept.rest += bytes.substr(room);
  if (kept.rest.size() > limit_) kept.rest.erase(0, kept.rest.size() - (limit_ / 2));
}

std::string Capture::text_of(const Kept& kept) const {
  constexpr Bytes kRoomForNote = 64;
  if (kept.size <= limit_) return kept.start;
  const bool has_end = limit_ >= 4 * kRoomForNote;
  std::string start = kept.start.substr(0, has_end ? (limit_ / 2) - kRoomForNote : limit_);
  take_unfinished(start);
  if (!has_end) return start;
  std::string end = kept.start + kept.rest;
  end.erase(0, end.size() - (limit_ / 2));
  for (int i = 0; i < 3 && std::countl_one(static_cast<unsigned char>(end.front())) == 1; ++i)
    end.erase(0, 1);
  return fmt::format("{}\n[{} bytes left out]\n{}", start, kept.size - start.size() - end.size(), end);
}

void Capture::describe(Json& result) const {
  set_bytes(result, "stdout", text_of(stdout_));
  set_bytes(result, "stderr", text_of(stderr_));
  result["truncated"] = std::max(stdout_.size, stderr_.size) > limit_;
}

void Transcript::add(std::string_view bytes) {
  const std::scoped_lock lock(mutex_);
  text_ += bytes;
  if (text_.size() > 2 * kTranscriptSize) {
    dropped_ += text_.size() - kTranscriptSize;
    text_.erase(0, text_.size() - kTranscriptSize);
  }
  changed_.notify_all();
}

void Transcript::close() {
  const std::scoped_lock lock(mutex_);
  closed_ = true;
  changed_.notify_all();
}

std::string Transcript::text() const {
  const std::scoped_lock lock(mutex_);
  return (dropped_ > 0 ? "[earlier output was dropped]\n" : "") + text_;
}

std::optional<std::string> Transcript::next(Bytes& position, const Timeout& timeout) {
  std::unique_lock lock(mutex_);
  const auto has_more = [&] { return dropped_ + text_.size() > position; };
  timeout.wait(changed_, lock, [&] { return closed_ || has_more(); });
  if (!has_more()) return std::nullopt;
  std::string more =
      position < dropped_ ? "[earlier output was dropped]\n" + text_ : text_.substr(position - dropped_);
  position = dropped_ + text_.size();
  return more;
}

}  // namespace mcpsidecar::session
