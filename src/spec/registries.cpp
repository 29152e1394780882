#include "mcpsidecar/spec/registries.hpp"

namespace mcpsidecar::spec {

const std::vector<Registry>& all_registries() {
  static const std::vector<Registry> kRegistries{
      {.name = "pypi",
       .mirror_variable = "MCPSIDECAR_PYPI_MIRROR",
       .authorization_variable = "MCPSIDECAR_PYPI_AUTHORIZATION",
       .indexes = {"https://pypi.org/simple"},
       .files_beside_index = true,
       .metadata_paths = {"/**.whl.metadata", "/**.tar.gz.metadata", "/pypi/*/json", "/pypi/*/*/json"},
       .others = {"https://files.pythonhosted.org", "https://upload.pypi.org"},
       .package_suffixes = {".whl", ".tar.gz", ".zip", ".tar.bz2", ".tgz", ".egg"}},
      {.name = "npm",
       .mirror_variable = "MCPSIDECAR_NPM_MIRROR",
       .authorization_variable = "MCPSIDECAR_NPM_AUTHORIZATION",
       .indexes = {"https://registry.npmjs.org", "https://registry.yarnpkg.com"},
       .queries = {"/-/npm/v1/security/advisories/bulk", "/-/npm/v1/security/audits",
                   "/-/npm/v1/security/audits/quick"},
       .package_suffixes = {".tgz"}},
      {.name = "crates",
       .mirror_variable = "MCPSIDECAR_CRATES_MIRROR",
       .authorization_variable = "MCPSIDECAR_CRATES_AUTHORIZATION",
       .indexes = {"https://index.crates.io"},
       .files_beside_index = true,
       .others = {"https://static.crates.io", "https://crates.io/api/v1/crates"},
       .package_suffixes = {".crate", "/download"},
       // cargo refuses to download from a registry that asks for a token, unless it has some token.
       .environment = {{"CARGO_REGISTRY_CREDENTIAL_PROVIDER", "cargo:token"}},
       .placeholder_variables = {"CARGO_REGISTRY_TOKEN"}},
      {.name = "go",
       .mirror_variable = "MCPSIDECAR_GO_MIRROR",
       .authorization_variable = "MCPSIDECAR_GO_AUTHORIZATION",
       .indexes = {"https://proxy.golang.org"},
       .others = {"https://sum.golang.org"},
       .package_suffixes = {".zip"}},
      {.name = "maven",
       .mirror_variable = "MCPSIDECAR_MAVEN_MIRROR",
       .authorization_variable = "MCPSIDECAR_MAVEN_AUTHORIZATION",
       .indexes = {"https://repo.maven.apache.org/maven2", "https://repo1.maven.org/maven2"},
       .package_suffixes = {".jar", ".aar", ".war", ".pom", ".klib", ".zip"}},
  };
  return kRegistries;
}

}  // namespace mcpsidecar::spec
