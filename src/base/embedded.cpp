#include "mcpsidecar/base/embedded.hpp"

#include "mcpsidecar/base/error.hpp"

namespace mcpsidecar {

std::string embedded_file(std::string_view path) {
  for (const EmbeddedFile& file : embedded_files()) {
    if (file.path == path) return std::string(file.content);
  }
  throw Error("find", path, "it was not compiled into this binary");
}

FileSet embedded_folder(std::string_view prefix) {
  FileSet files;
  for (const EmbeddedFile& file : embedded_files()) {
    if (file.path.starts_with(prefix)) files.emplace(file.path.substr(prefix.size()), file.content);
  }
  return files;
}

}  // namespace mcpsidecar
