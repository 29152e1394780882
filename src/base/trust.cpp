#include "mcpsidecar/base/trust.hpp"

#include <unistd.h>

#include <set>

#include "mcpsidecar/base/error.hpp"
#include "mcpsidecar/base/text.hpp"

namespace mcpsidecar {
namespace {

Strings certificates_in(std::string pem) {
  constexpr std::string_view kBegin = "-----BEGIN CERTIFICATE-----";
  constexpr std::string_view kEnd = "-----END CERTIFICATE-----";
  std::erase(pem, '\r');
  Strings found;
  for (size_t begin = pem.find(kBegin); begin != std::string::npos; begin = pem.find(kBegin, begin + 1)) {
    const size_t end = pem.find("-----", begin + kBegin.size());
    if (end == std::string::npos || pem.compare(end, kEnd.size(), kEnd) != 0) continue;
    found.push_back(pem.substr(begin, end + kEnd.size() - begin) + "\n");
  }
  return found;
}

Strings system_certificates() {
  for (const char* path :
       {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem"}) {
    if (::access(path, R_OK) == 0) return certificates_in(read_file(path));
  }
  return {};
}

}  // namespace

std::string load_ca_bundle(const std::optional<fs::path>& extra) {
  Strings certificates = system_certificates();
  if (extra) {
    const Strings added = certificates_in(read_file(*extra));
    if (added.empty()) {
      throw Error(
          "use", extra->string(), "it holds no PEM certificate",
          "--ca-bundle and SSL_CERT_FILE name a PEM file; `openssl x509 -inform der` converts a .cer");
    }
    certificates.insert(certificates.end(), added.begin(), added.end());
  }
  std::string bundle;
  std::set<std::string_view> seen;
  for (const std::string& certificate : certificates) {
    if (seen.insert(certificate).second) bundle += certificate;
  }
  return bundle;
}

}  // namespace mcpsidecar
