#pragma once

#include <span>
#include <string>
#include <string_view>

#include "mcpsidecar/base/files.hpp"

namespace mcpsidecar {

// A file of the repository that was compiled in, so that the binary needs no checkout.
struct EmbeddedFile {
  std::string_view path;
  std::string_view content;
};

std::span<const EmbeddedFile> embedded_files();
std::string embedded_file(std::string_view path);

// The files under `prefix`, named by the rest of their path.
FileSet embedded_folder(std::string_view prefix);

}  // namespace mcpsidecar
