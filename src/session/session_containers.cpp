#include "mcpsidecar/session/session_containers.hpp"

#include <sys/socket.h>

#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/policy/network_settings.hpp"
#include "mcpsidecar/runtime/home.hpp"
#include "mcpsidecar/runtime/upload.hpp"
#include "mcpsidecar/session/ending.hpp"
#include "mcpsidecar/spec/layout.hpp"

namespace mcpsidecar::session {

SessionContainers::SessionContainers(const Host& host, policy::Policy policy, const engine::Images& images,
                                     const std::stop_token& stop)
    : host_(host),
      policy_(std::move(policy)),
      scope_(host.options.engine, host.run_id),
      sandbox_(context(images), "session-" + random_hex(6), images.workload, policy_.confinement) {
  try {
    start(images, stop);
  } catch (const std::exception&) {
    remove();
    throw;
  }
}

runtime::SandboxContext SessionContainers::context(const engine::Images& images) {
  const auto record = [this](std::string_view event, Json fields) {
    std::unique_lock lock(mutex_);
    fields["session"] = session_id_;
    lock.unlock();
    host_.record(event, std::move(fields));
  };
  return {scope_, images.binary_volume,     policy_.spec.waived(), profiles_.path(),
          record, [this] { check_proxy(); }};
}

void SessionContainers::start(const engine::Images& images, const std::stop_token& stop) {
  const runtime::HostOptions& options = host_.options;
  if (policy_.egress) {
    runtime::EgressProxy& proxy =
        proxy_.emplace(context(images), sandbox_.role() + "-", images.squid, *policy_.egress, options);
    proxy.create(runtime::outer_network(options), false);
    proxy.add_workload(sandbox_, "session");
    proxy.start();
  }
  sandbox_.spec.runtime = options.container_runtime;
  sandbox_.set_up_names();
  sandbox_.place(stop);
  sandbox_.start();
  for (const auto& [path, content] : proxy_ ? policy::network_files(options.ca_bundle_pem) : FileSet())
    runtime::upload_file(sandbox_.link(), path, content);
  // A no-op command, run only to trigger the containment check.
  const runtime::Execution first(sandbox_, request({link::files::kNothing}));

  const Timeout timeout = Timeout::of(engine::step_timeout(), stop);
  if (proxy_ && !await_start(proxy_->helper().execution(), timeout))
    throw Error("start", "a sandbox", proxy_->helper().failure("").what());
  if (!await_start(first, timeout)) {
    const auto exit = first.exit();
    const std::string why = exit ? exit->detail : sandbox_.why_lost();
    const auto [cause, hint] = split_once(why, '\n');
    throw Error("start", "a sandbox", std::string(cause), std::string(hint));
  }
  check_ = first.check().value();
  // In a pod, the supervisor's greeting has the image's variables.
  const std::string greeting = sandbox_.link().greeting();
  for (const std::string_view variable : split(greeting, '\0'))
    sandbox_.spec.image.environment.emplace(split_once(variable, '='));
  // In a pod, an init container has done this.
  if (!sandbox_.spec.in_pod) copy_image_folders(stop);
  runtime::prepare_home(sandbox_.link(), policy_, sandbox_.spec.image);
  // The Docker client has read the seccomp profiles by now.
  for (const auto& profile : fs::directory_iterator(profiles_.path())) fs::remove(profile);
  started_ = true;
  check_proxy();
}

void SessionContainers::copy_image_folders(const std::stop_token& stop) {
  for (const policy::Folder& folder : policy_.confinement.folders) {
    for (const std::string& path : folder.from_image) {
      const runtime::Execution copy(sandbox_, request({.operation = link::files::kCopy,
                                                       .path = layout::kHiddenFolders + path,
                                                       .destination = path}));
      std::string errors;
      const Ending ending = await_ending(
          copy, [&](link::Channel /*channel*/, std::string_view bytes) { errors += bytes; }, stop);
      if (ending.exit_code != 0)
        throw Error("copy", "the image's " + path,
                    text_member(parse_json(errors).value_or(Json()), "message") + ending.detail);
    }
  }
}

void SessionContainers::check_proxy() {
  if (started_ && proxy_ && proxy_->helper().execution().has_ended()) sandbox_.fail("its proxy stopped");
}

void SessionContainers::assign(std::string session_id) {
  const std::scoped_lock lock(mutex_);
  session_id_ = std::move(session_id);
}

link::ExecRequest SessionContainers::request(Strings argv, Environment environment) const {
  environment.merge(runtime::merge_with_image(policy_.environment, policy_, sandbox_.spec.image));
  link::ExecRequest request = sandbox_.request(std::move(argv), std::move(environment));
  request.directory = policy_.working_directory;
  request.own_tree = request.low_priority = true;
  request.shows_cpu_limit = true;
  return request;
}

link::ExecRequest SessionContainers::request(const link::files::Request& files) const {
  Strings argv = files.arguments();
  argv.insert(argv.begin(), {layout::kBinary, std::string(link::files::kCommand)});
  link::ExecRequest helper = request(std::move(argv), {});
  helper.directory = "/";
  if (files.operation != link::files::kWatch) helper.time_limit = std::chrono::hours(1);
  return helper;
}

Strings SessionContainers::writable_folders() const {
  Strings paths;
  for (const policy::Folder& folder : policy_.confinement.folders) {
    if (folder.writable && folder.path != "/dev/shm") paths.push_back(folder.path);
  }
  return paths;
}

RequestError no_ports_in_pods() {
  return {501, "not_offered", "sessions on Kubernetes have no IP sockets, and so no ports"};
}

Fd SessionContainers::connect(std::uint16_t port) {
  if (sandbox_.spec.in_pod) throw no_ports_in_pods();
  std::array<int, 2> ends{};
  if (::socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends.data()) != 0)
    throw system_error("create", "a socket pair");
  Fd own(ends[0]);
  relays_.carry_in(Fd(ends[1]), *sandbox_.connections, port);
  return own;
}

void SessionContainers::remove() {
  std::call_once(removed_, [this] {
    try {
      sandbox_.remove();
      if (proxy_) {
        proxy_->stop();
        proxy_->helper().sandbox.remove();
      }
      scope_.remove_all();
    } catch (const std::exception& error) {
      log::report(error);
    }
  });
}

}  // namespace mcpsidecar::session
