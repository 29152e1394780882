#include "mcpsidecar/guest/folder_watch.hpp"

#include <sys/inotify.h>
#include <unistd.h>

#include <cstring>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/request_error.hpp"
#include "mcpsidecar/guest/file_entries.hpp"
#include "mcpsidecar/link/files.hpp"

namespace mcpsidecar::guest {
namespace {

class FolderWatch {
 public:
  FolderWatch(fs::path root, bool recursive, bool with_entries)
      : root_(std::move(root)), recursive_(recursive), with_entries_(with_entries) {
    if (!inotify_) throw out_of_watches();
    add("", false);
  }

  void run() {
    for (print({{"event", "synced"}});;) {
      std::array<pollfd, 2> fds{{{STDIN_FILENO, POLLIN, 0}, {inotify_.get(), POLLIN, 0}}};
      poll_until(fds, kNever);
      read_events();
      if (fds[0].revents == 0) continue;
      const size_t asked = read_some(STDIN_FILENO).value_or("").size();
      if (asked == 0) return;
      read_events();
      for (size_t i = 0; i < asked; ++i) print({{"event", "synced"}});
    }
  }

 private:
  static RequestError out_of_watches() {
    return {429, "watch_limit", "the kernel's limit on inotify instances or watches is reached"};
  }

  static void print(const Json& line) { write_all(STDOUT_FILENO, to_text(line) + "\n", "to the host"); }

  void report(const char* event, const std::string& path) const {
    print({{"event", event},
           {"path", path},
           {"entry", with_entries_ ? describe_file(root_ / path, path, true) : Json()}});
  }

  // `prefix` is empty or ends in a slash. What a new folder got before its watch began is reported here.
  void add(const std::string& prefix, bool is_new) {
    constexpr std::uint32_t kEvents = IN_CREATE | IN_MODIFY | IN_ATTRIB | IN_DELETE | IN_MOVE | IN_ONLYDIR;
    const int watch = ::inotify_add_watch(inotify_.get(), (root_ / prefix).c_str(), kEvents);
    if (watch < 0 && errno == ENOSPC) throw out_of_watches();
    if (watch < 0) return;
    prefixes_[watch] = prefix;
    if (!recursive_) return;
    std::error_code gone;
    for (const auto& entry : fs::directory_iterator(root_ / prefix, gone)) {
      const std::string name = entry.path().filename();
      if (name.starts_with(link::files::kDraftPrefix)) continue;
      if (is_new) report("create", prefix + name);
      if (fs::is_directory(entry.symlink_status(gone))) add(prefix + name + "/", is_new);
    }
  }

  void forget(const std::string& prefix) {
    for (const auto& [watch, other] : prefixes_) {
      if (other.starts_with(prefix)) ::inotify_rm_watch(inotify_.get(), watch);
    }
  }

  void handle(const inotify_event& event, const std::string& name) {
    const auto is = [&](std::uint32_t mask) { return (event.mask & mask) != 0; };
    if (is(IN_Q_OVERFLOW)) throw RequestError(429, "watch_limit", "changes came faster than they were read");
    if (is(IN_IGNORED)) prefixes_.erase(event.wd);
    if (name.empty() || !prefixes_.contains(event.wd)) return;
    if (name.starts_with(link::files::kDraftPrefix)) {
      if (is(IN_MOVED_FROM)) upload_cookie_ = event.cookie;
      return;
    }
    const std::string path = prefixes_[event.wd] + name;
    if (is(IN_CREATE | IN_MOVED_TO)) report("create", path);
    // What an upload did to its draft is reported under the name that the draft gets.
    const bool is_upload = is(IN_MOVED_TO) && event.cookie == upload_cookie_;
    if (is(IN_ATTRIB) || is_upload) report("chmod", path);
    if (is(IN_MODIFY) || is_upload) report("write", path);
    if (is(IN_DELETE)) report("remove", path);
    if (is(IN_MOVED_FROM)) report("rename", path);
    if (!recursive_ || !is(IN_ISDIR)) return;
    if (is(IN_MOVED_FROM)) forget(path + "/");
    if (is(IN_CREATE | IN_MOVED_TO)) add(path + "/", is(IN_CREATE));
  }

  void read_events() {
    while (const auto bytes = read_some(inotify_.get(), "inotify")) {
      for (size_t at = 0; at < bytes->size();) {
        inotify_event event{};
        std::memcpy(&event, bytes->data() + at, sizeof event);
        handle(event, event.len == 0 ? "" : bytes->data() + at + sizeof event);
        at += sizeof event + event.len;
      }
    }
  }

  const fs::path root_;
  const bool recursive_;
  const bool with_entries_;
  const Fd inotify_{::inotify_init1(IN_NONBLOCK | IN_CLOEXEC)};
  std::map<int, std::string> prefixes_;
  std::uint32_t upload_cookie_ = 0;
};

}  // namespace

void watch_folder(const fs::path& folder, bool recursive, bool with_entries) {
  FolderWatch(folder, recursive, with_entries).run();
}

}  // namespace mcpsidecar::guest
