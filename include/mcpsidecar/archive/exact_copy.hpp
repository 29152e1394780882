#pragma once

#include "mcpsidecar/archive/tar_stream.hpp"
#include "mcpsidecar/base/files.hpp"

namespace mcpsidecar {

// Copies of a folder that keep modes, times to the second, hard links, holes and every symbolic link. Sockets
// and FIFOs are left out. Unlike extract_tar(), restoring checks nothing, so it is only for use inside a
// sandbox. Failures throw RequestError.

void save_folder(int folder, Zstd zstd, const TarWriter::Sink& sink);
// Replaces what is in `folder`.
void restore_folder(int input, int folder);
// Makes `to`, and fills it with what `from` holds, if that exists.
void copy_folder(const fs::path& from, const fs::path& to);

}  // namespace mcpsidecar
