#include "mcpsidecar/engine/build.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/file.h>
#include <unistd.h>

#include <thread>

#include <nlohmann/json.hpp>

#include "docker.hpp"
#include "mcpsidecar/base/embedded.hpp"
#include "mcpsidecar/base/interrupt.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/crypto/hash.hpp"
#include "mcpsidecar/engine/build_failure.hpp"
#include "mcpsidecar/engine/build_settings.hpp"
#include "mcpsidecar/engine/info.hpp"

namespace mcpsidecar::engine {
namespace {

using namespace std::chrono_literals;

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

// BuildKit where the client has it, unless the user turned it off or named a network that it can't join.
bool uses_buildkit(const Info& engine, const std::string& network) {
  const std::string wanted = lower(host_variable("DOCKER_BUILDKIT").value_or(""));
  return engine.has_buildx && wanted != "0" && wanted != "false" &&
         (network.empty() || network == "host" || network == "none" || network == "default");
}

// Any other builder than the engine's own, such as one in a container, sees no local base and loads no
// result.
Environment builder_variables(const Info& engine, bool buildkit) {
  return {{"DOCKER_BUILDKIT", buildkit ? "1" : "0"},
          {"BUILDX_BUILDER", engine.context},
          {"BUILDKIT_PROGRESS", "plain"}};
}

Strings build_arguments(const std::string& tag, const std::string& network) {
  Strings arguments{"build", "--force-rm", "--tag=" + tag};
  if (!network.empty()) arguments.push_back("--network=" + network);
  return arguments;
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

void build_image(const generate::ImageRecipe& recipe, const std::string& tag, const BuildOptions& options) {
  const Info engine = supported_engine();
  const bool buildkit = uses_buildkit(engine, options.network);
  const TemporaryDirectory context;
  FileSet files = recipe.files;
  if (buildkit) files["Dockerfile"] = generate::buildkit_dockerfile(recipe);
  if (files.contains("ca-bundle.pem")) files["ca-bundle.pem"] = options.ca_bundle_pem;
  write_files(context.path(), files);
  // apt reads the bundle as its own user, whatever our umask is.
  for (const auto& [name, content] : files)
    fs::permissions(context.path() / name, static_cast<fs::perms>(0644));

  const BuildSettings settings = host_build_settings();
  Strings arguments =
      build_arguments(tag, options.network.empty() && settings.needs_host_network ? "host" : options.network);
  // The settings may hold passwords. BuildKit's history keeps every build argument, so it gets them as a
  // secret. The classic builder has no secrets, but leaves proxy arguments out of an image's history.
  Environment variables = builder_variables(engine, buildkit);
  if (buildkit) {
    variables["MCPSIDECAR_SETTINGS"] = settings.script;
    arguments.push_back(fmt::format("--secret=id={},env=MCPSIDECAR_SETTINGS", generate::kSettingsSecret));
  } else {
    variables["ftp_proxy"] = "settings:" + base64_encode(settings.script);
    arguments.emplace_back("--build-arg=ftp_proxy");
  }
  arguments.push_back(context.path().string());

  log::status("building {}; later runs reuse it", tag);
  Command command = with_progress(arguments, recipe.repository.substr(recipe.repository.find('-') + 1));
  command.environment = std::move(variables);
  if (const CommandResult result = try_docker(command); result.code != 0) {
    const bool has_own_loopback =
        engine.is_desktop || engine.security.contains("rootless") || engine.security.contains("userns");
    throw Error("build", tag, failure_excerpt(result),
                build_remedy(result, settings.needs_host_network && has_own_loopback));
  }
}

void build_user_image(const UserBuild& build, const BuildOptions& options) {
  const BuildLock lock(build.tag);
  const fs::path stamp_file = state_directory("dockerfiles") / split_once(build.tag, ':').second;
  const auto stamp = [&] {
    return build.fingerprint + " " + text_member(inspect({"image", "inspect"}, {build.tag})[0], "Id");
  };
  if (try_read_file(stamp_file) == stamp()) return;

  const Info engine = supported_engine();
  const TemporaryDirectory context;
  build.fill_context(context.path());
  // The host's index settings and their credentials are for our own steps alone.
  Strings arguments = build_arguments(build.tag, options.network);
  for (const char* name :
       {"HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"}) {
    if (host_variable(name)) arguments.push_back(fmt::format("--build-arg={}", name));
  }
  arguments.insert(arguments.end(), {"--label=mcpsidecar.image=mcpsidecar-dockerfile",
                                     "--file=" + build.dockerfile.string(), context.path().string()});
  const std::string name = near_path(build.dockerfile);
  log::status("building {}", name);
  Command command = with_progress(arguments, "Dockerfile");
  command.environment = builder_variables(engine, uses_buildkit(engine, options.network));
  // An attestation would give the same layers a new id at each build.
  command.environment["BUILDX_NO_DEFAULT_ATTESTATIONS"] = "1";
  if (const CommandResult result = try_docker(command); result.code != 0)
    throw Error("build", name, failure_excerpt(result),
                "its context is its own folder, or `context` under [image], without what Git ignores");
  write_file(stamp_file, stamp());
}

void build_offline(const fs::path& context, const std::string& tag) {
  const Info engine = supported_engine();
  require(try_docker({.argv = {"build", "--quiet", "--force-rm", "--tag=" + tag, context.string()},
                      .environment = builder_variables(engine, uses_buildkit(engine, "")),
                      .timeout = step_timeout()}),
          "build", tag);
}

void pull_image(const std::string& name) {
  log::status("pulling {}", name);
  const CommandResult result = try_docker(with_progress({"pull", "--", name}, "pull"));
  if (result.code != 0)
    throw Error("pull", name, last_lines(result.errors, 3),
                "check the name, and `docker login` if it is private");
}

void pull_debian(const spec::DebianRelease& release) {
  try {
    pull_image(release.source());
  } catch (const interrupt::Interrupted&) {
    throw;
  } catch (const Error& failure) {
    throw Error("pull", release.source(), failure.cause(),
                fmt::format("where no registry answers, `mcpsidecar image bootstrap --debian {}` makes the "
                            "base from Debian's packages",
                            release.number));
  }
  require(try_docker(Strings{"tag", release.source(), release.base()}), "tag", release.base());
}

void bootstrap_debian(const spec::DebianRelease& release, const BuildOptions& options) {
  const std::string base = release.base();
  const char* const keyring = "/usr/share/keyrings/debian-archive-keyring.gpg";
  if (!find_program("mmdebstrap") || !fs::exists(keyring)) {
    throw Error("bootstrap", base, "it needs mmdebstrap and Debian's keyring",
                "sudo apt-get install mmdebstrap debian-archive-keyring uidmap");
  }
  // Check the engine first, so that a missing one is reported before a minute of work.
  supported_engine();

  const TemporaryDirectory work;
  const fs::path archive = work.path() / "base.tar";
  Environment settings = host_build_settings().indexes;
  settings.emplace("APT_MIRROR", "http://deb.debian.org/debian");
  settings.emplace("APT_SECURITY_MIRROR", "http://deb.debian.org/debian-security");
  write_files(work.path(),
              {{"ca.pem", options.ca_bundle_pem},
               {"sources.list", fmt::format("deb {1} {0} main\ndeb {2} {0}-security main\n", release.codename,
                                            settings["APT_MIRROR"], settings["APT_SECURITY_MIRROR"])}});
  settings["CODENAME"] = release.codename;
  settings["HOOK"] = embedded_file("src/engine/assets/bootstrap-hook.sh");
  const std::string hook = R"(sh -c "$HOOK" hook "$1")";
  Command command =
      with_progress({"mmdebstrap", "--variant=apt", fmt::format("--keyring={}", keyring),
                     "--dpkgopt=path-exclude=/usr/share/man/*", "--dpkgopt=path-exclude=/usr/share/locale/*",
                     fmt::format("--setup-hook=upload {} /etc/apt/host-ca.pem",
                                 shell_quote((work.path() / "ca.pem").string())),
                     "--setup-hook=" + hook + " before", "--customize-hook=" + hook + " after",
                     release.codename, archive.string(), (work.path() / "sources.list").string()},
                    "bootstrap");
  command.environment = settings;
  log::status("making {} with mmdebstrap; this takes about a minute", base);
  if (const CommandResult made = run_command(command); made.code != 0) {
    if (contains(made.errors, "NO_PUBKEY"))
      throw Error("bootstrap", base, failure_excerpt(made),
                  "this release needs a newer debian-archive-keyring than this machine has");
    throw Error("bootstrap", base, failure_excerpt(made),
                ::geteuid() == 0
                    ? ""
                    : "without root, mmdebstrap needs user namespaces: otherwise run this command with sudo");
  }
  require(try_docker(
              {.argv = {"import", "--change=LABEL mcpsidecar.image=mcpsidecar-base", archive.string(), base},
               .interruptible = true}),
          "import", base);
}

}  // namespace mcpsidecar::engine
