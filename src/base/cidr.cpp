#include "mcpsidecar/base/cidr.hpp"

#include <arpa/inet.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar {

std::optional<Cidr> Cidr::parse(std::string_view text) {
  if (has_control_characters(text)) return std::nullopt;
  const auto [address, suffix] = split_once(text, '/');
  Cidr range;
  range.ipv6_ = mcpsidecar::contains(address, ":");
  if (::inet_pton(range.ipv6_ ? AF_INET6 : AF_INET, std::string(address).c_str(), range.bytes_.data()) != 1) {
    return std::nullopt;
  }
  const std::uint64_t full = range.ipv6_ ? 128 : 32;
  const auto length = address.size() == text.size() ? full : parse_unsigned(suffix);
  if (!length || *length > full) return std::nullopt;

  constexpr std::array<std::uint8_t, 12> kMapped{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
  if (range.ipv6_ && *length >= 96 && std::equal(kMapped.begin(), kMapped.end(), range.bytes_.begin())) {
    std::memmove(range.bytes_.data(), &range.bytes_[12], 4);
    range.ipv6_ = false;
    return range.cut_to(static_cast<unsigned>(*length - 96));
  }
  return range.cut_to(static_cast<unsigned>(*length));
}

Cidr Cidr::of(std::string_view text) {
  const auto range = parse(text);
  if (!range) throw Error("", fmt::format("\"{}\"", text), "not an IP address or a CIDR range");
  return *range;
}

Cidr Cidr::ipv4(std::uint32_t address, unsigned length) {
  Cidr range;
  const std::uint32_t big_endian = htonl(address);
  std::memcpy(range.bytes_.data(), &big_endian, sizeof big_endian);
  return range.cut_to(length);
}

std::uint32_t Cidr::first_ipv4() const {
  std::uint32_t big_endian = 0;
  std::memcpy(&big_endian, bytes_.data(), sizeof big_endian);
  return ntohl(big_endian);
}

Cidr Cidr::cut_to(unsigned length) const {
  Cidr range = *this;
  range.length_ = length;
  for (unsigned byte = length / 8; byte < range.bytes_.size(); ++byte)
    range.bytes_[byte] &= static_cast<std::uint8_t>(byte == length / 8 ? 0xff00U >> (length % 8) : 0);
  return range;
}

bool Cidr::contains(const Cidr& other) const {
  return length_ <= other.length_ && other.cut_to(length_) == *this;
}

std::vector<Cidr> Cidr::without(const Cidr& hole) const {
  if (!overlaps(hole)) return {*this};
  // On the way down to the hole, each half that doesn't hold it is kept.
  std::vector<Cidr> rest;
  for (unsigned bit = length_; bit < hole.length_; ++bit) {
    Cidr sibling = hole.cut_to(bit + 1);
    sibling.bytes_[bit / 8] ^= static_cast<std::uint8_t>(0x80U >> (bit % 8));
    rest.push_back(sibling);
  }
  return rest;
}

std::string Cidr::address() const {
  std::array<char, INET6_ADDRSTRLEN> buffer{};
  return ::inet_ntop(ipv6_ ? AF_INET6 : AF_INET, bytes_.data(), buffer.data(), buffer.size());
}

std::string Cidr::text() const { return is_single() ? address() : fmt::format("{}/{}", address(), length_); }

std::vector<Cidr> without_covered(std::vector<Cidr> ranges) {
  std::sort(ranges.begin(), ranges.end());
  std::vector<Cidr> kept;
  for (const Cidr& range : ranges) {
    if (kept.empty() || !kept.back().contains(range)) kept.push_back(range);
  }
  return kept;
}

bool is_loopback(std::string_view host) {
  const auto address = Cidr::parse(host);
  if (!address) return lower(host) == "localhost";
  return Cidr::ipv4(INADDR_LOOPBACK, 8).contains(*address) || *address == Cidr::of("::1");
}

}  // namespace mcpsidecar
