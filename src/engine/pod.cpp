#include "mcpsidecar/engine/pod.hpp"

#include <fmt/format.h>

#include <cmath>

#include <nlohmann/json.hpp>

#include "mcpsidecar/base/self.hpp"
#include "mcpsidecar/link/pod.hpp"

namespace mcpsidecar::engine {
namespace {

namespace role = link::pod;

constexpr const char* kSandboxContainer = "sandbox";

std::int64_t seconds_in(Milliseconds time) { return std::chrono::ceil<std::chrono::seconds>(time).count(); }

Json resources(double cpus, Bytes memory, Bytes expected_memory) {
  const auto millicores = [](double count) { return fmt::format("{}m", std::llround(count * 1000)); };
  return {{"limits", {{"cpu", millicores(cpus)}, {"memory", std::to_string(memory)}}},
          {"requests", {{"cpu", millicores(cpus / 10)}, {"memory", std::to_string(expected_memory)}}}};
}

Json container(const char* name, const std::string& image, const Strings& command, unsigned user,
               Json limits) {
  return {{"name", name},
          {"image", image},
          {"imagePullPolicy", "IfNotPresent"},
          {"command", command},
          {"workingDir", "/"},
          {"resources", std::move(limits)},
          {"terminationMessagePolicy", "FallbackToLogsOnError"},
          {"volumeMounts", Json::array()},
          {"securityContext",
           {{"runAsUser", user},
            {"runAsGroup", user},
            {"allowPrivilegeEscalation", false},
            {"readOnlyRootFilesystem", true},
            {"capabilities", {{"drop", {"ALL"}}}}}}};
}

const Json& status_of(const Json& pod, std::string_view name) {
  const Json& statuses = member(member(pod, "status"), "containerStatuses");
  const auto found = std::find_if(statuses.begin(), statuses.end(),
                                  [&](const Json& each) { return text_member(each, "name") == name; });
  return found == statuses.end() ? member(statuses, "") : *found;
}

Json condition(const Json& pod, const char* type) {
  for (const Json& each : member(member(pod, "status"), "conditions")) {
    if (member(each, "type") == type) return each;
  }
  return nullptr;
}

std::string words_of(const Json& state) {
  const std::string message = text_member(state, "message");
  return message.empty() ? text_member(state, "reason") : last_lines(message, 3);
}

}  // namespace

Json pod_manifest(const ContainerSpec& spec, const ClusterOptions& options, const std::string& run_id,
                  unsigned user) {
  const policy::Confinement& confinement = spec.confinement;
  const Json small = resources(0.5, 64 * kMiB, 16 * kMiB);
  Json sandbox =
      container(kSandboxContainer, spec.image.name,
                {layout::kBinary, std::string(role::kSupervise),
                 std::to_string(seconds_in(options.start_timeout)), std::to_string(confinement.hard_pids()),
                 std::to_string(confinement.limits.open_files), to_text(confinement.syscalls)},
                user,
                resources(static_cast<double>(confinement.cpu_percent()) / 100, confinement.hard_memory(),
                          confinement.limits.memory));
  Json deliver = container("deliver", options.supervisor_image,
                           {"mcpsidecar", std::string(role::kPrepare), build_id()}, user, small);
  // The files that it copies count against its memory.
  Json seed = container("seed", spec.image.name, {layout::kBinary, std::string(role::kSeed)}, user,
                        sandbox["resources"]);
  Json volumes = Json::array();
  const auto add_volume = [&](const std::string& key, Json folder, Json mount) {
    const std::string name = mount["name"] = "volume-" + key;
    volumes.push_back({{"name", name}, {"emptyDir", std::move(folder)}});
    deliver["volumeMounts"].push_back({{"name", name}, {"mountPath", fs::path(role::kVolumes) / key}});
    sandbox["volumeMounts"].push_back(std::move(mount));
  };
  for (const policy::Folder& folder : confinement.folders) {
    if (folder.path == "/dev/shm") continue;
    add_volume(std::to_string(volumes.size()),
               {{"medium", "Memory"}, {"sizeLimit", std::to_string(folder.size)}},
               {{"mountPath", folder.path}, {"subPath", role::kOwnFolder}});
    for (const std::string& path : folder.from_image) {
      seed["command"].push_back(path);
      seed["command"].push_back(role::kVolumes + path);
    }
    if (folder.from_image.empty()) continue;
    seed["volumeMounts"].push_back(sandbox["volumeMounts"].back());
    seed["volumeMounts"].back()["mountPath"] = role::kVolumes + folder.path;
  }
  deliver["command"].push_back(std::to_string(volumes.size()));
  add_volume(role::kBinaryVolume, Json::object(), {{"mountPath", layout::kBinaryFolder}, {"readOnly", true}});

  const auto [label, value] = split_once(kSessionSelector, '=');
  Json pod{{"apiVersion", "v1"},
           {"kind", "Pod"},
           {"metadata", {{"name", spec.name}, {"labels", {{label, value}, {kServerLabel, run_id}}}}},
           {"spec",
            {{"restartPolicy", "Never"},
             {"activeDeadlineSeconds", seconds_in(options.deadline)},
             {"terminationGracePeriodSeconds", 1},
             {"automountServiceAccountToken", false},
             {"enableServiceLinks", false},
             {"dnsPolicy", "None"},
             {"dnsConfig", {{"nameservers", {"127.0.0.1"}}}},
             {"securityContext", {{"runAsNonRoot", true}, {"seccompProfile", {{"type", "RuntimeDefault"}}}}},
             {"volumes", volumes},
             {"initContainers", Json::array({deliver})},
             {"containers", Json::array({sandbox, container(kExecTargetContainer, options.supervisor_image,
                                                            {"mcpsidecar", std::string(role::kExecTarget)},
                                                            layout::kUser, small)})}}}};
  if (!seed["volumeMounts"].empty()) {
    seed["volumeMounts"].push_back(sandbox["volumeMounts"].back());
    pod["spec"]["initContainers"].push_back(seed);
  }
  if (!spec.runtime.empty()) pod["spec"]["runtimeClassName"] = spec.runtime;
  return pod;
}

const Json& sandbox_status(const Json& pod) { return status_of(pod, kSandboxContainer); }

bool is_running(const Json& pod) {
  return member(sandbox_status(pod), "state").contains("running") &&
         member(status_of(pod, kExecTargetContainer), "state").contains("running");
}

std::optional<Error> start_failure(const Json& pod, bool out_of_time) {
  if (const std::string why = why_ended(pod); !why.empty()) return Error("start", "a sandbox", why);
  for (const char* list : {"initContainerStatuses", "containerStatuses"}) {
    for (const Json& each : member(member(pod, "status"), list)) {
      const Json& waiting = member(member(each, "state"), "waiting");
      const Json& ended = member(member(each, "state"), "terminated");
      const std::string reason = text_member(waiting, "reason");
      if (contains(reason, "Image"))
        return Error("pull", text_member(each, "image"), words_of(waiting),
                     "the cluster's nodes must be able to pull it, or have it");
      if (reason.ends_with("Error") || (ended.is_object() && member(ended, "exitCode") != 0))
        return Error("start", "a pod's container " + text_member(each, "name"),
                     words_of(ended.is_object() ? ended : waiting));
    }
  }
  if (!out_of_time) return std::nullopt;
  // Not sooner, since an autoscaler may be adding a node.
  if (const Json scheduled = condition(pod, "PodScheduled"); member(scheduled, "status") == "False")
    return Error("schedule", "its pod", words_of(scheduled), "lower the session's limits, or add a node");
  return Error("start", "its pod", "it was not running in time",
               "`kubectl get events` may say why; KUBERNETES_START_SECONDS allows longer");
}

std::string why_ended(const Json& pod) {
  const Json& status = member(pod, "status");
  if (const Json target = condition(pod, "DisruptionTarget"); member(target, "status") == "True")
    return "its pod was evicted: " + words_of(target);
  if (member(status, "reason") == "Evicted") return "its pod was evicted: " + words_of(status);
  if (status.contains("reason")) return "the node ended its pod: " + words_of(status);
  if (member(member(member(sandbox_status(pod), "state"), "terminated"), "reason") == "OOMKilled")
    return "its container ran out of memory";
  return member(pod, "metadata").contains("deletionTimestamp") ? "its pod was deleted" : "";
}

}  // namespace mcpsidecar::engine
