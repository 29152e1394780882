#include "mcpsidecar/engine/build.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <thread>

#include "mcpsidecar/base/embedded.hpp"
#include "mcpsidecar/base/hash.hpp"
#include "mcpsidecar/base/interrupt.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/engine/build_settings.hpp"
#include "mcpsidecar/engine/docker.hpp"

namespace mcpsidecar::engine {
namespace {

using namespace std::chrono_literals;

// Tools mask passwords in URLs only mostly.
std::string without_credentials(std::string_view text) {
  std::string result(text);
  for (size_t at = result.find("://"); at != std::string::npos; at = result.find("://", at + 1)) {
    const size_t end = result.find_first_of("/ \n@", at + 3);
    if (end != std::string::npos && result[end] == '@') result.replace(at + 3, end - at - 3, "***");
  }
  return result;
}

// Shows each step, and a line every few seconds of a long one. --verbose shows them all.
Command with_progress(Strings argv, std::string subject) {
  auto show = [subject = std::move(subject), next = Clock::now() + 3s](std::string_view line) mutable {
    const std::string text = without_credentials(trim(line));
    const bool step = text.starts_with("Step ") || (text.starts_with('#') && contains(text, "] RUN "));
    if (!step &&
        (Clock::now() < next || text.empty() || text.starts_with("--->") || contains(text, "\x1b"))) {
      log::debug("{}: {}", subject, text);
      return;
    }
    log::status("{}: {}", subject, text_prefix(text, 90));
    next = Clock::now() + 5s;
  };
  return {.argv = std::move(argv), .interruptible = true, .on_line = std::move(show)};
}

// The end of both streams, less the classic builder's colours and its notice about buildx.
std::string tail_of(const CommandResult& result) {
  const size_t notice = result.errors.find("/go/buildx/");
  std::string text = result.output + result.errors.substr(notice == std::string::npos ? 0 : notice + 11);
  for (const std::string_view colour : {"\x1b[91m", "\x1b[0m"}) {
    for (size_t at = text.find(colour); at != std::string::npos; at = text.find(colour, at))
      text.erase(at, colour.size());
  }
  return "\n" + without_credentials(last_lines(text, 15));
}

std::string remedy_for(const std::string& output) {
  if (contains(output, "\"/bin/sh\": stat /bin/sh")) {
    return "the base has no shell, so nothing can be installed or removed: list no packages, and set "
           "remove_tools = false under [image]";
  }
  if (contains(lower(output), "certificate"))
    return "if your network has its own CA, name it with --ca-bundle";
  if (contains(output, "failure resolving") || contains(output, "name resolution") ||
      contains(output, "Could not connect")) {
    return "if Docker's bridge can't reach the package indexes, add --build-network host";
  }
  return "check the packages under [image]; --verbose shows the whole build";
}

}  // namespace

BuildLock::BuildLock(const std::string& subject)
    : file_(open_file(state_directory("locks") / sha256_hex(subject).substr(0, 16), O_RDWR | O_CREAT, 0600)) {
  for (bool told = false; ::flock(file_.get(), LOCK_EX | LOCK_NB) != 0; told = true) {
    if (errno != EWOULDBLOCK) throw system_error("lock", subject);
    if (!told) log::status("waiting for another run that is making {}", subject);
    interrupt::throw_if_pending();
    std::this_thread::sleep_for(100ms);
  }
}

void build_image(const policy::ImageRecipe& recipe, const std::string& tag, const BuildOptions& options) {
  const TemporaryDirectory context;
  FileSet files = recipe.files;
  if (files.contains("ca-bundle.pem")) files["ca-bundle.pem"] = options.ca_bundle_pem;
  write_files(context.path(), files);
  // apt reads the bundle as its own user, whatever our umask is.
  for (const auto& [name, content] : files)
    fs::permissions(context.path() / name, static_cast<fs::perms>(0644));

  const BuildSettings settings = host_build_settings();
  Strings arguments{"build", "--force-rm", "--tag=" + tag};
  if (!options.network.empty()) arguments.push_back("--network=" + options.network);
  if (options.network.empty() && settings.needs_host_network) arguments.emplace_back("--network=host");
  for (const auto& [name, value] : settings.arguments) arguments.push_back("--build-arg=" + name);
  arguments.push_back(context.path().string());

  log::status("building {}; later runs reuse it", tag);
  Command command = with_progress(arguments, recipe.repository.substr(recipe.repository.find('-') + 1));
  command.environment = settings.arguments;
  command.environment["BUILDKIT_PROGRESS"] = "plain";
  if (const CommandResult result = try_docker(command); result.code != 0) {
    throw Error("build", tag, tail_of(result), remedy_for(tail_of(result)));
  }
}

void pull_image(const std::string& name) {
  log::status("pulling {}", name);
  const CommandResult result = try_docker(with_progress({"pull", "--", name}, "pull"));
  if (result.code != 0)
    throw Error("pull", name, last_lines(result.errors, 3),
                "check the name, and `docker login` if it is private");
}

void pull_default_base() {
  try {
    pull_image(policy::kDefaultBaseSource);
  } catch (const interrupt::Interrupted&) {
    throw;
  } catch (const Error& failure) {
    throw Error(
        "pull", policy::kDefaultBaseSource, failure.cause(),
        "where no registry answers, `mcpsidecar image bootstrap` makes the base from Debian's packages");
  }
  require(try_docker(Strings{"tag", policy::kDefaultBaseSource, policy::kDefaultBase}), "tag",
          policy::kDefaultBase);
}

void bootstrap_default_base(const BuildOptions& options) {
  const char* const keyring = "/usr/share/keyrings/debian-archive-keyring.gpg";
  if (!find_program("mmdebstrap") || !fs::exists(keyring)) {
    throw Error("bootstrap", policy::kDefaultBase, "it needs mmdebstrap and Debian's keyring",
                "sudo apt-get install mmdebstrap debian-archive-keyring uidmap");
  }
  // The engine is asked first, so that its absence doesn't cost a minute.
  require(try_docker(Strings{"version"}), "reach", "the Docker engine");

  const TemporaryDirectory work;
  const fs::path archive = work.path() / "base.tar";
  Environment settings = host_build_settings().indexes;
  settings.emplace("APT_MIRROR", "http://deb.debian.org/debian");
  settings.emplace("APT_SECURITY_MIRROR", "http://deb.debian.org/debian-security");
  write_files(work.path(),
              {{"ca.pem", options.ca_bundle_pem},
               {"sources.list", fmt::format("deb {} bookworm main\ndeb {} bookworm-security main\n",
                                            settings["APT_MIRROR"], settings["APT_SECURITY_MIRROR"])}});
  settings["HOOK"] = embedded_file("src/policy/assets/bootstrap-hook.sh");
  const std::string hook = R"(sh -c "$HOOK" hook "$1")";
  Command command =
      with_progress({"mmdebstrap", "--variant=apt", fmt::format("--keyring={}", keyring),
                     "--dpkgopt=path-exclude=/usr/share/man/*", "--dpkgopt=path-exclude=/usr/share/locale/*",
                     fmt::format("--setup-hook=upload {} /etc/apt/host-ca.pem",
                                 shell_quote((work.path() / "ca.pem").string())),
                     "--setup-hook=" + hook + " before", "--customize-hook=" + hook + " after", "bookworm",
                     archive.string(), (work.path() / "sources.list").string()},
                    "bootstrap");
  command.environment = settings;
  log::status("making {} with mmdebstrap; this takes about a minute", policy::kDefaultBase);
  if (const CommandResult made = run_command(command); made.code != 0) {
    throw Error("bootstrap", policy::kDefaultBase, tail_of(made),
                ::geteuid() == 0
                    ? ""
                    : "without root, mmdebstrap needs user namespaces: otherwise run this command with sudo");
  }
  require(try_docker({.argv = {"import", "--change=LABEL mcpsidecar.image=mcpsidecar-base", archive.string(),
                               policy::kDefaultBase},
                      .interruptible = true}),
          "import", policy::kDefaultBase);
}

}  // namespace mcpsidecar::engine
