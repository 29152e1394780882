#include "mcpsidecar/run/setup.hpp"

#include <fcntl.h>
#include <fmt/format.h>
#include <unistd.h>

#include "mcpsidecar/base/interrupt.hpp"
#include "mcpsidecar/base/log.hpp"
#include "mcpsidecar/base/scope_guard.hpp"
#include "mcpsidecar/link/home_files.hpp"
#include "mcpsidecar/run/internal_command.hpp"
#include "mcpsidecar/spec/layout.hpp"

namespace mcpsidecar::run {
namespace {

link::ExitReport await_setup(RunContainers& containers, const runtime::Execution& execution, const Fd& log) {
  const Redactor& redactor = containers.recorder.record().redactor();
  std::map<link::Channel, std::string> held;
  const ScopeGuard store_rest([&] {
    for (const auto& [channel, rest] : held) containers.recorder.store(log, redactor.text(rest));
  });
  for (bool is_over = false; !is_over;) {
    // A signal wakes the monitor, and not the sandbox.
    execution.sandbox().wait(Timeout::of(Milliseconds(100)),
                             [&] { return (is_over = execution.is_over()) || execution.has_output(); });
    execution.read_output([&](link::Channel channel, std::string_view bytes) {
      containers.recorder.store(log, redactor.piece(bytes, held[channel]));
      write_all(STDERR_FILENO, bytes, "to stderr");
    });
    interrupt::throw_if_pending();
    if (const auto failure = containers.failure()) throw Error(failure->detail, failure->hint);
  }
  return execution.exit().value();
}

void run_setup_command(RunContainers& containers, const policy::Policy& policy,
                       const Environment& environment, const std::string& command, const Fd& log) {
  const Strings argv{"sh", "-ec", command};
  link::ExecRequest request =
      containers.workload.request(argv, environment, policy.confinement.limits.timeout);
  // So that a server which it starts in the background stays for the workload.
  request.own_tree = policy.confinement.syscalls.processes;
  if (!containers.recorder.journal("setup_start", {{"command", argv}}))
    throw Error("run", "the setup", "the journal can't be written");
  log::status("setup: {}", command);
  const runtime::Execution execution(containers.workload.sandbox, request);
  execution.close();
  const link::ExitReport exit = await_setup(containers, execution, log);
  const record::Ending ending = ending_of(exit, policy, argv.front());
  containers.recorder.journal("setup_end", {{"exit_code", ending.exit_code.value_or(record::kOwnFailure)},
                                            {"duration_ms", execution.elapsed().count()}});
  if (ending.exit_code == 0) return;
  if (const auto check = execution.check(); check && exit.kind == link::ExitReport::Kind::kNotContained) {
    containers.recorder.record_check("workload", *check);
    throw Error(ending.detail, ending.hint);
  }
  const char* const remedy = policy.confinement.syscalls.processes
                                 ? "--no-setup starts the sandbox without it"
                                 : R"(to start processes, it needs the capability "shell_access")";
  throw Error(
      fmt::format("the setup command `{}` failed: {}", text_prefix(command, 200), runtime::describe(exit)),
      ending.hint.empty() ? remedy : ending.hint);
}

}  // namespace

void set_up(RunContainers& containers, const policy::Policy& policy, const SandboxInputs& inputs) {
  if (!inputs.home_files.empty()) {
    InternalCommand writer(containers, InternalCommand::When::kBefore, "write the agent's settings",
                           {layout::kBinary, std::string(link::kHomeCommand), policy.spec.home()});
    writer.write(link::encode_home_files(inputs.home_files));
    writer.finish();
  }
  if (policy.spec.setup.empty()) return;
  const Fd log = open_file(containers.recorder.record().directory() / "setup.txt", O_WRONLY | O_CREAT);
  for (const auto& stated : policy.spec.setup)
    run_setup_command(containers, policy, inputs.environment, stated.value, log);
}

}  // namespace mcpsidecar::run
