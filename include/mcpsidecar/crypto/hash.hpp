#pragma once

#include <openssl/types.h>

#include <memory>
#include <optional>
#include <string>
#include <string_view>

namespace mcpsidecar {

// Casts to the pointer types that OpenSSL takes.
inline const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}
inline unsigned char* buffer_of(std::string& text) { return reinterpret_cast<unsigned char*>(text.data()); }

class Sha256 {
 public:
  Sha256();
  void add(std::string_view bytes);
  // The digest of the bytes added so far. More can be added afterwards.
  [[nodiscard]] std::string digest() const;
  [[nodiscard]] std::string hex() const;

 private:
  std::unique_ptr<EVP_MD_CTX, void (*)(EVP_MD_CTX*)> context_;
};

std::string sha256_hex(std::string_view bytes);
std::string hmac_sha256_hex(std::string_view key, std::string_view message);

// Compares in constant time, so that timing doesn't reveal where the two differ.
bool secrets_equal(std::string_view a, std::string_view b);

std::string base64_encode(std::string_view bytes);
std::optional<std::string> base64_decode(std::string_view text);

}  // namespace mcpsidecar
