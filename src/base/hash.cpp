#include "mcpsidecar/base/hash.hpp"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <sys/random.h>

#include <boost/algorithm/hex.hpp>

#include "mcpsidecar/base/error.hpp"

namespace mcpsidecar {
namespace {

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
unsigned char* buffer_of(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

}  // namespace

std::string to_hex(std::string_view bytes) { return boost::algorithm::hex_lower(std::string(bytes)); }

std::string sha256_hex(std::string_view bytes) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  if (::SHA256(bytes_of(bytes), bytes.size(), buffer_of(digest)) == nullptr) {
    throw Error("compute", "SHA-256", "OpenSSL failed");
  }
  return to_hex(digest);
}

std::string random_hex(size_t bytes) {
  std::string random(bytes, '\0');
  if (::getentropy(random.data(), bytes) != 0) throw system_error("get", "random bytes");
  return to_hex(random);
}

bool secrets_equal(std::string_view a, std::string_view b) {
  const std::string first = sha256_hex(a);
  return ::CRYPTO_memcmp(first.data(), sha256_hex(b).data(), first.size()) == 0;
}

std::string base64_encode(std::string_view bytes) {
  std::string text((((bytes.size() + 2) / 3) * 4) + 1, '\0');
  text.resize(static_cast<size_t>(
      ::EVP_EncodeBlock(buffer_of(text), bytes_of(bytes), static_cast<int>(bytes.size()))));
  return text;
}

std::optional<std::string> base64_decode(std::string_view text) {
  if (text.empty()) return std::string();
  std::string bytes(text.size(), '\0');
  const int size = ::EVP_DecodeBlock(buffer_of(bytes), bytes_of(text), static_cast<int>(text.size()));
  // OpenSSL counts the padding as bytes.
  const int padding = static_cast<int>(text.ends_with('=')) + static_cast<int>(text.ends_with("=="));
  if (size < padding) return std::nullopt;
  bytes.resize(static_cast<size_t>(size - padding));
  return bytes;
}

}  // namespace mcpsidecar
