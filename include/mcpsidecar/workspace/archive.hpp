#pragma once

#include <fcntl.h>

#include "mcpsidecar/workspace/listing.hpp"
#include "mcpsidecar/workspace/manifest.hpp"

namespace mcpsidecar::workspace {

// An entry of a plain tar file, and where its bytes are.
struct Stored {
  TarEntry entry;
  Bytes offset = 0;
};

// A plain tar file on the host. One from a sandbox is hostile input, and is never unpacked here.
class Archive {
 public:
  explicit Archive(const fs::path& path) : file_(open_file(path, O_RDONLY)) {}

  // Throws on an entry that our own code wouldn't have written.
  [[nodiscard]] std::vector<Stored> entries() const;
  void read(const Stored& stored, const TarWriter::Sink& sink) const;
  [[nodiscard]] std::string text(const Stored& stored) const;
  // Whether an open file has the same bytes, from `offset` on.
  [[nodiscard]] bool same_bytes(const Stored& stored, int file, Bytes offset = 0) const;
  [[nodiscard]] int descriptor() const { return file_.get(); }

 private:
  Fd file_;
};

// Writes a tar, and notes each entry in a manifest.
class Packer {
 public:
  explicit Packer(TarWriter::Sink sink) : tar_(std::move(sink)) {}

  // A file's bytes are taken from `file`, at `offset`.
  Stored add(const TarEntry& entry, int file = -1, Bytes offset = 0);
  Stored add(const Archive& from, const Stored& stored) {
    return add(stored.entry, from.descriptor(), stored.offset);
  }
  Stored add_text(const std::string& path, std::string_view text);
  void add(const Listing& listing);
  void finish() { tar_.finish(); }

  Manifest manifest;

 private:
  TarWriter tar_;
};

}  // namespace mcpsidecar::workspace
