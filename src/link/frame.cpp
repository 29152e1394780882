#include "mcpsidecar/link/frame.hpp"

#include <fmt/format.h>

#include <utility>

namespace mcpsidecar::link {
namespace {

constexpr size_t kHeaderSize = 9;

}  // namespace

Error violation(std::string cause) { return {"", "the link is broken", std::move(cause)}; }

void append_number(std::string& out, std::uint64_t value, size_t width) {
  for (size_t i = 0; i < width; ++i) out += static_cast<char>(value >> (8 * i));
}

std::uint64_t take_number(std::string_view& bytes, size_t width) {
  if (bytes.size() < width) throw violation("a payload is too short");
  std::uint64_t value = 0;
  for (size_t i = 0; i < width; ++i) value |= std::uint64_t{static_cast<unsigned char>(bytes[i])} << (8 * i);
  bytes.remove_prefix(width);
  return value;
}

std::string number_payload(size_t value) {
  std::string payload;
  append_number(payload, value, 4);
  return payload;
}

size_t number_in(std::string_view payload) { return take_number(payload, 4); }

void append_frame(std::string& out, const Frame& frame) {
  if (frame.payload.size() > kMaxPayload)
    throw Error("send", "a message to a sandbox", "it is larger than 4 MiB");
  append_number(out, frame.payload.size(), 4);
  append_number(out, static_cast<std::uint8_t>(frame.type), 1);
  append_number(out, frame.id, 4);
  out += frame.payload;
}

void FrameDecoder::feed(std::string_view bytes) {
  buffer_.erase(0, std::exchange(consumed_, 0));
  buffer_ += bytes;
}

std::optional<Frame> FrameDecoder::next() {
  std::string_view rest = std::string_view(buffer_).substr(consumed_);
  if (rest.size() < kHeaderSize) return std::nullopt;
  const size_t size = take_number(rest, 4);
  const auto type = static_cast<FrameType>(take_number(rest, 1));
  const auto id = static_cast<std::uint32_t>(take_number(rest, 4));
  if (size > kMaxPayload) throw violation(fmt::format("a frame claims {} bytes", size));
  if (type < FrameType::kConfigure || type > FrameType::kKillAll)
    throw violation("a frame has an unknown type");
  if (rest.size() < size) return std::nullopt;
  consumed_ += kHeaderSize + size;
  return Frame{type, id, rest.substr(0, size)};
}

}  // namespace mcpsidecar::link
