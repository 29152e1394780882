#include "mcpsidecar/archive/tar_stream.hpp"

#include <archive.h>
#include <archive_entry.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>
#include <unistd.h>

#include <climits>

#include "mcpsidecar/base/request_error.hpp"

namespace mcpsidecar {
namespace {

using Kind = TarEntry::Kind;
using Archive = std::unique_ptr<archive, int (*)(archive*)>;

constexpr int kBlock = 256 * kKiB;

Kind kind_of(mode_t mode) {
  if (S_ISREG(mode)) return Kind::kFile;
  if (S_ISDIR(mode)) return Kind::kFolder;
  return S_ISLNK(mode) ? Kind::kLink : Kind::kSpecial;
}

mode_t type_of(Kind kind) {
  if (kind == Kind::kFile || kind == Kind::kHardLink) return S_IFREG;
  if (kind == Kind::kFolder) return S_IFDIR;
  return kind == Kind::kLink ? S_IFLNK : S_IFCHR;
}

[[noreturn]] void throw_bad_archive(archive* from) {
  const char* cause = archive_error_string(from);
  throw RequestError(400, "bad_archive",
                     fmt::format("this is not a whole tar, plain or gzipped: {}",
                                 cause != nullptr ? cause : "it is damaged"));
}

}  // namespace

std::optional<TarEntry> entry_at(int folder, const std::string& name, std::string path) {
  struct stat status{};
  if (::fstatat(folder, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return std::nullopt;
  TarEntry entry{std::move(path), kind_of(status.st_mode), status.st_mode & 0777U,
                 S_ISREG(status.st_mode) ? static_cast<Bytes>(status.st_size) : 0, status.st_mtime};
  if (entry.kind != Kind::kLink) return entry;
  std::array<char, PATH_MAX> target;
  const ssize_t size = ::readlinkat(folder, name.c_str(), target.data(), target.size());
  if (size < 0) return std::nullopt;
  entry.target.assign(target.data(), static_cast<size_t>(size));
  return entry;
}

struct TarWriter::State {
  Sink sink;
  std::exception_ptr failure;
  Archive to{archive_write_new(), archive_write_free};

  static la_ssize_t pass_on(archive* /*from*/, void* self, const void* bytes, size_t size) {
    auto& state = *static_cast<State*>(self);
    try {
      state.sink({static_cast<const char*>(bytes), size});
      return static_cast<la_ssize_t>(size);
    } catch (const std::exception&) {
      state.failure = std::current_exception();
      return -1;
    }
  }

  void check(la_ssize_t result) const {
    if (failure) std::rethrow_exception(failure);
    if (result < ARCHIVE_WARN) throw RequestError(409, "bad_archive", "the archive can't be written");
  }
};

TarWriter::TarWriter(Sink sink, Zstd zstd) : state_(std::make_unique<State>()) {
  state_->sink = std::move(sink);
  archive* to = state_->to.get();
  archive_write_set_format_gnutar(to);
  if (zstd == Zstd::kYes) state_->check(archive_write_add_filter_zstd(to));
  archive_write_set_bytes_per_block(to, kBlock);
  archive_write_set_bytes_in_last_block(to, 1);
  state_->check(archive_write_open(to, state_.get(), nullptr, State::pass_on, nullptr));
}

// Unless the archive is marked as failed, freeing it writes the end marker, and a truncated archive would
// look complete.
TarWriter::~TarWriter() { archive_write_fail(state_->to.get()); }

void TarWriter::add(const TarEntry& entry) {
  const std::unique_ptr<archive_entry, void (*)(archive_entry*)> header(archive_entry_new(),
                                                                        archive_entry_free);
  archive_entry_copy_pathname(header.get(), entry.path.c_str());
  archive_entry_set_mode(header.get(), type_of(entry.kind) | entry.mode);
  archive_entry_set_mtime(header.get(), std::max<std::int64_t>(entry.modified, 0), 0);
  archive_entry_set_size(header.get(), static_cast<la_int64_t>(entry.size));
  if (entry.kind == Kind::kLink) archive_entry_copy_symlink(header.get(), entry.target.c_str());
  if (entry.kind == Kind::kHardLink) archive_entry_copy_hardlink(header.get(), entry.target.c_str());
  state_->check(archive_write_header(state_->to.get(), header.get()));
}

void TarWriter::write(std::string_view bytes) {
  state_->check(archive_write_data(state_->to.get(), bytes.data(), bytes.size()));
}

Bytes TarWriter::position() const { return static_cast<Bytes>(archive_filter_bytes(state_->to.get(), 0)); }

void TarWriter::finish() { state_->check(archive_write_close(state_->to.get())); }

struct TarReader::State {
  Archive from{archive_read_new(), archive_read_free};
  std::string block = std::string(kBlock, '\0');
};

TarReader::TarReader(int input, Zstd zstd) : state_(std::make_unique<State>()) {
  archive* from = state_->from.get();
  archive_read_support_format_tar(from);
  archive_read_support_filter_gzip(from);
  if (zstd == Zstd::kYes) archive_read_support_filter_zstd(from);
  if (archive_read_open_fd(from, input, kBlock) != ARCHIVE_OK) throw_bad_archive(from);
}

TarReader::~TarReader() = default;

std::optional<TarEntry> TarReader::next() {
  archive* from = state_->from.get();
  archive_entry* header = nullptr;
  const int result = archive_read_next_header(from, &header);
  if (result == ARCHIVE_EOF) return std::nullopt;
  if (result < ARCHIVE_WARN || result == ARCHIVE_RETRY || archive_entry_pathname(header) == nullptr)
    throw_bad_archive(from);
  TarEntry entry{archive_entry_pathname(header), kind_of(archive_entry_mode(header)),
                 archive_entry_perm(header) & 0777U, static_cast<Bytes>(archive_entry_size(header)),
                 archive_entry_mtime(header)};
  if (archive_entry_filetype(header) == AE_IFCHR && archive_entry_rdev(header) == 0)
    entry.kind = Kind::kRemoved;
  if (const char* target = archive_entry_symlink(header)) entry.target = target;
  if (const char* first = archive_entry_hardlink(header)) {
    entry.kind = Kind::kHardLink;
    entry.target = first;
  }
  return entry;
}

std::string_view TarReader::read() {
  const la_ssize_t size = archive_read_data(state_->from.get(), state_->block.data(), state_->block.size());
  if (size < 0) throw_bad_archive(state_->from.get());
  return {state_->block.data(), static_cast<size_t>(size)};
}

Bytes TarReader::position() const { return static_cast<Bytes>(archive_filter_bytes(state_->from.get(), 0)); }

}  // namespace mcpsidecar
