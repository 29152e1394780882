#include "mcpsidecar/crypto/hash.hpp"

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>
#include <sys/random.h>

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar {
namespace {

void require(bool worked) {
  if (!worked) throw Error("compute", "SHA-256", "OpenSSL failed");
}

}  // namespace

Sha256::Sha256() : context_(::EVP_MD_CTX_new(), ::EVP_MD_CTX_free) {
  require(context_ && ::EVP_DigestInit_ex(context_.get(), ::EVP_sha256(), nullptr) == 1);
}

void Sha256::add(std::string_view bytes) {
  require(::EVP_DigestUpdate(context_.get(), bytes.data(), bytes.size()) == 1);
}

std::string Sha256::hex() const { return to_hex(digest()); }

std::string Sha256::digest() const {
  const Sha256 copy;
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  require(::EVP_MD_CTX_copy_ex(copy.context_.get(), context_.get()) == 1 &&
          ::EVP_DigestFinal_ex(copy.context_.get(), buffer_of(digest), nullptr) == 1);
  return digest;
}

std::string sha256_hex(std::string_view bytes) {
  Sha256 hash;
  hash.add(bytes);
  return hash.hex();
}

std::string hmac_sha256_hex(std::string_view key, std::string_view message) {
  std::string digest(SHA256_DIGEST_LENGTH, '\0');
  require(::HMAC(::EVP_sha256(), key.data(), static_cast<int>(key.size()), bytes_of(message), message.size(),
                 buffer_of(digest), nullptr) != nullptr);
  return to_hex(digest);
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
